"""The subgroups that a study itself names, so that all judges mean the same by them."""

from safe_tui.study.schema import CategoryFeature, TableSchema, name_key
from safe_tui.study.settings import Schema


def named_subgroups(schema: Schema) -> dict[str, int]:
    """Each with the input that flags its rows. There are none unless the column is a feature."""
    at = 0
    for feature in schema.features if isinstance(schema, TableSchema) else ():
        is_subgroup = name_key(feature.name) == name_key(schema.subgroup or "")
        if is_subgroup and isinstance(feature, CategoryFeature):
            return {name: at + n for n, name in enumerate((*feature.categories, "(missing)"))}
        at += feature.width
    return {}
