"""The subgroups that a study itself names, so that all judges mean the same by them."""

from safe_tui.study.schema import CategoryFeature, TableSchema, name_key
from safe_tui.study.settings import Schema, Study


def named_subgroups(schema: Schema) -> dict[str, int]:
    """Each with the input that flags its rows. There are none unless the column is a feature."""
    at = 0
    for feature in schema.features if isinstance(schema, TableSchema) else ():
        is_subgroup = name_key(feature.name) == name_key(schema.subgroup or "")
        if is_subgroup and isinstance(feature, CategoryFeature):
            return {name: at + n for n, name in enumerate((*feature.categories, "(missing)"))}
        at += feature.width
    return {}


def why_no_subgroups(study: Study) -> str | None:
    """Where the study names a column of subgroups that its judges cannot use."""
    if not study.is_judged or not study.data.subgroup or named_subgroups(study.data):
        return None
    return (
        f"There are no figures by {study.data.subgroup}: judges can use only a column of "
        "categories that is also a feature. Draft the codebook with it in data.columns."
    )
