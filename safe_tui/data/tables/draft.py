"""Drafts a study's schema from the coordinator's test set."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from safe_tui.data.tables.categories import Matcher
from safe_tui.data.tables.findings import find_stand_in
from safe_tui.data.tables.leakage import leak, levels_of
from safe_tui.data.tables.numbers import NumberColumn, settle
from safe_tui.data.tables.parsing import Labels
from safe_tui.data.tables.profile import Kind, Profile, number_feature
from safe_tui.data.tables.source import Source
from safe_tui.data.tables.wording import listing, quote
from safe_tui.errors import InputError
from safe_tui.records import first_fault
from safe_tui.study.schema import MAX_CLASSES, Feature, TableSchema, TableWishes, name_key

_LABEL_NAMES = ("label", "target", "outcome", "class", "diagnosis", "y")
_SAMPLE_ROWS = 20_000
_SAMPLE_CELLS = 5_000_000
_MOST_SPELLINGS = 10_000  # of labels, before the column is plainly not one of classes


@dataclass(frozen=True)
class Draft:
    schema: TableSchema
    notices: tuple[str, ...]


@dataclass(frozen=True)
class _Sample:
    """All the rows of a small test set, or a fair draw from a large one."""

    lines: list[int]
    cells: list[tuple[str, ...]]  # by column
    labels: NDArray[np.int64]
    classes: Mapping[str, Sequence[str]]
    share: float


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
    source = Source(path, [*needed, *(wishes.ignore or ())])
    source.columns(needed)
    source.require(wishes.ignore or ())
    notices = source.notices

    label = wishes.label or _guess_label(source, wishes)
    label_at = source.columns([label])[0]
    places = _chosen_columns(source, wishes, label)
    sample = _draw(source, label_at, wishes.classes)
    new = [at for at in places if name_key(source.header[at]) not in given]
    drafted = _draft_features(source, sample, new, asked_for=bool(wishes.columns))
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
    usual = [free[key] for key in _LABEL_NAMES if key in free]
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


def _draw(source: Source, label_at: int, classes: Mapping[str, Sequence[str]] | None) -> _Sample:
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
    classes = classes or _draft_classes(source.path, Profile(name, spellings))
    labels = Labels(source.path, name, list(classes.values()))
    keep = labels.add([cells[label_at] for _, cells in drawn], [line for line, _ in drawn])
    codes = labels.finish(source.notices)
    if absent := [name for code, name in enumerate(classes) if not (codes == code).any()]:
        source.notices.append(f"Warning: no test row has the class {listing(absent)}.")
    kept = list(compress(drawn, keep))
    cells = list(zip(*(cells for _, cells in kept), strict=True))
    return _Sample([line for line, _ in kept], cells, codes, classes, len(drawn) / count)


def _draft_classes(path: Path, labels: Profile) -> dict[str, Sequence[str]]:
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


def _draft_features(
    source: Source, sample: _Sample, places: list[int], *, asked_for: bool
) -> list[Feature]:
    notices = source.notices
    features: dict[int, Feature] = {}
    levels: dict[int, NDArray[np.int64]] = {}
    numbers: dict[int, NumberColumn] = {}
    left_out: dict[Kind, list[str]] = {}
    for at in places:
        name, cells = source.header[at], sample.cells[at]
        profile = Profile(name, cells)
        kind = profile.kind(sampled_share=sample.share, asked_for=asked_for)
        if kind is Kind.NUMBER:
            numbers[at] = NumberColumn(source.path, name)
            try:
                numbers[at].add(cells, sample.lines)
            except InputError as error:
                remedy = f"{error.remedy} To do without the column, add it to data.ignore."
                raise InputError(error.cause, remedy) from error
        elif kind is Kind.CATEGORY:
            features[at] = category = profile.category_feature(notices)
            codes = Matcher(zip(category.categories)).match(cells, sample.lines)
            levels[at] = (codes - codes.min()).astype(np.int64)
        else:
            left_out.setdefault(kind, []).append(name)
    notices += [
        f"Left out as {kind.value}: {listing(names, 30)}." for kind, names in left_out.items()
    ]

    measured = set()
    for at, values in settle(numbers, source.separator, notices).items():
        features[at] = number = number_feature(source.header[at], values)
        levels[at] = levels_of(values)
        known = values[~np.isnan(values)]
        if np.unique(known).size > 10:
            measured.add(at)
        if (code := find_stand_in(known, number)) is not None:
            notices.append(
                f"{number.name} is {code:g} in {np.count_nonzero(known == code):,} of "
                f"{values.size:,} rows. If that means missing, "
                f"add missing = [{code:g}] to its entry in data.features."
            )
    for at in sorted(features):
        if evidence := leak(levels[at], sample.labels, is_coded=at not in measured):
            notices.append(
                f"Warning: {features[at].name} predicts the label almost alone ({evidence}). "
                "If it is recorded after the outcome, add it to data.ignore."
            )
    return [features[at] for at in places if at in features]
