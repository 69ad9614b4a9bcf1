"""Drafts a study's schema from the coordinator's test set."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

from pydantic import ValidationError

from safe_tui.data.tables.cells import TextCells
from safe_tui.data.tables.draft_features import Sample, draft_features
from safe_tui.data.tables.parsing import Labels
from safe_tui.data.tables.profile import Profile
from safe_tui.data.tables.source import Source
from safe_tui.data.tables.wording import listing, quote
from safe_tui.errors import InputError
from safe_tui.records import first_fault
from safe_tui.study.schema import MAX_CLASSES, TableSchema, TableWishes, name_key

LABEL_NAMES = ("label", "target", "outcome", "class", "diagnosis", "y")
_SAMPLE_ROWS = 20_000
_SAMPLE_CELLS = 5_000_000
_MOST_SPELLINGS = 10_000  # of labels, before the column is plainly not one of classes


@dataclass(frozen=True)
class Draft:
    schema: TableSchema
    notices: tuple[str, ...]


def draft_schema(path: Path, wishes: Mapping[str, object]) -> Draft:
    """Complete `wishes`, a partial `[data]` section. Raises InputError if that cannot be done."""
    try:
        return _draft(path, TableWishes.model_validate(wishes))
    except ValidationError as error:
        raise InputError(
            f"The study's data section cannot be used: {first_fault(error)}.",
            "Correct that setting, or the column that it names.",
        ) from error


def _draft(path: Path, wishes: TableWishes) -> Draft:
    given = {name_key(feature.name): feature for feature in wishes.features}
    needed = [name for name in (wishes.label, wishes.subgroup) if name]
    needed += [*(wishes.columns or ()), *(feature.name for feature in wishes.features)]
    needed += [*wishes.missing, *wishes.ranges, *wishes.categorical]
    source = Source(path, [*needed, *(wishes.ignore or ())])
    source.columns(needed)
    source.require(wishes.ignore or ())
    notices = source.notices

    label = wishes.label or _guess_label(source, wishes)
    label_at = source.columns([label])[0]
    places = _chosen_columns(source, wishes, label)
    sample = _draw(source, label_at, wishes.classes)
    new = [at for at in places if name_key(source.header[at]) not in given]
    for name in (*wishes.missing, *wishes.ranges, *wishes.categorical):
        if source.columns([name])[0] not in new:
            raise InputError(
                f"data.missing, data.ranges or data.categorical names {quote(name)}, "
                "which is not a feature to draft.",
                "Take the name out, or put the setting in the column's entry in data.features.",
            )
    drafted = draft_features(source, sample, new, wishes)
    features = (*given.values(), *drafted)
    if not features:
        raise InputError(
            f"{path.name} has no column to learn from. {' '.join(notices)}".strip(),
            "Give a test set with more rows, and with columns of numbers or categories.",
        )
    # Listing the columns beside `ignore` shows that taking a name out of it brings nothing back.
    listed = wishes.columns or wishes.ignore
    schema = TableSchema.model_validate(
        {
            "label": source.header[label_at],
            "classes": sample.classes,
            "columns": [feature.name for feature in features] if listed else None,
            "ignore": wishes.ignore,
            "subgroup": wishes.subgroup,
            "features": features,
        }
    )
    return Draft(schema, tuple(notices))


def _guess_label(source: Source, wishes: TableWishes) -> str:
    taken = {name_key(name) for name in (*(wishes.ignore or ()), wishes.subgroup or "", "")}
    free = {name_key(name): name for name in source.header if name_key(name) not in taken}
    usual = [free[key] for key in LABEL_NAMES if key in free]
    label = usual[0] if usual else [source.header[-1], *free.values()][-1]
    reason = "by its name" if usual else "as the last column"
    source.notices.append(f"{label} is taken for the label, {reason}. Use --label to choose.")
    return label


def _chosen_columns(source: Source, wishes: TableWishes, label: str) -> list[int]:
    names = wishes.columns or [feature.name for feature in wishes.features]
    unwanted = {name_key(name) for name in (label, *(wishes.ignore or ()))}
    if not names:
        names = [name for name in source.header if name]
        if unnamed := [str(at + 1) for at, name in enumerate(source.header) if not name]:
            source.notices.append(f"Left out, having no name: column {listing(unnamed)}.")
        if wishes.subgroup and name_key(wishes.subgroup) not in unwanted:
            unwanted.add(name_key(wishes.subgroup))
            source.notices.append(
                f"{wishes.subgroup} only forms the subgroups. "
                "For the model to use it too, list it in data.columns."
            )
    places = source.columns([name for name in names if name_key(name) not in unwanted])
    return list(dict.fromkeys(places))


def _draw(source: Source, label_at: int, classes: Mapping[str, Sequence[str]] | None) -> Sample:
    size = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(source.header))
    chance = random.Random(0)
    drawn = []
    spellings: Counter[str] = Counter()
    count = 0
    for count, row in enumerate(source.rows(), start=1):
        if len(spellings) < _MOST_SPELLINGS:
            spellings[row[1][label_at]] += 1
        if count <= size:
            drawn.append(row)
        elif (slot := int(chance.random() * count)) < size:
            drawn[slot] = row
    drawn.sort()
    if count > size:
        source.notices.append(f"The draft describes {size:,} of the {count:,} rows, drawn by lot.")

    name = source.header[label_at]
    classes = classes or draft_classes(source.path, Profile(name, spellings))
    labels = Labels(source.path, name, list(classes.values()))
    keep = labels.add(
        TextCells([cells[label_at] for _, cells in drawn]), [line for line, _ in drawn]
    )
    codes = labels.finish(source.notices)
    if absent := [name for code, name in enumerate(classes) if not (codes == code).any()]:
        source.notices.append(f"Warning: no test row has the class {listing(absent)}.")
    kept = list(compress(drawn, keep))
    cells = list(zip(*(cells for _, cells in kept), strict=True))
    return Sample([line for line, _ in kept], cells, codes, classes, len(drawn) / count)


def draft_classes(path: Path, labels: Profile) -> dict[str, Sequence[str]]:
    found, rows = len(labels.counts), labels.counts.total()
    names = [labels.shown(key) for key in labels.in_order(labels.counts)]
    if found < 2:
        problem = f"holds only {quote(names[0])}" if names else "is empty"
    elif (
        found > MAX_CLASSES or found > max(10, rows / 2) or (found > 10 and labels.has_fractions())
    ):
        problem = f"has {found:,} different values, too many for classes"
    else:
        return {name: [name] for name in names}
    raise InputError(
        f"The label column {quote(labels.name)} of {path.name} {problem}.",
        "Name the column of the classes with --label, or list each class's labels in data.classes.",
    )
