"""Reads the columns that a schema names, in one pass over the file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.tables import limits
from safe_tui.data.tables.categories import ABSENT, UNKNOWN, Matcher
from safe_tui.data.tables.cells import Cells, Lines
from safe_tui.data.tables.missing import MISSING
from safe_tui.data.tables.numbers import NumberColumn, parse_number, settle
from safe_tui.data.tables.source import Source
from safe_tui.data.tables.wording import listing, quote
from safe_tui.errors import InputError
from safe_tui.study.schema import (
    MAX_CATEGORIES,
    MAX_NAME_LENGTH,
    CategoryFeature,
    NumberFeature,
    TableSchema,
    tidy,
    value_key,
)
from safe_tui.text import counted, printable


@dataclass(frozen=True, eq=False)
class Numbers:
    feature: NumberFeature
    values: NDArray[np.float64]  # as written, with the study's missing codes still in

    def coded(self) -> NDArray[np.bool_]:
        """Which rows hold one of the study's own codes for a missing value."""
        codes = [parse_number(code) for code in self.feature.missing or ()]
        return np.isin(self.values, [code.value for code in codes if code])

    def out_of_range(self) -> NDArray[np.bool_]:
        low, high = self.feature.range or (-np.inf, np.inf)
        return ((self.values < low) | (self.values > high)) & ~self.coded()

    def missing(self) -> NDArray[np.bool_]:
        return np.isnan(self.values) | self.coded() | self.out_of_range()


@dataclass(frozen=True, eq=False)
class Categories:
    feature: CategoryFeature
    codes: NDArray[np.int16]
    matcher: Matcher

    def missing(self) -> NDArray[np.bool_]:
        return np.equal(self.codes, ABSENT)


@dataclass(frozen=True, eq=False)
class Parsed:
    """The rows that count, column by column in the schema's order."""

    columns: list[Numbers | Categories]
    lines: NDArray[np.int64]
    labels: NDArray[np.int64]  # empty when labels were not asked for
    groups: NDArray[np.str_] | None
    left_out: int
    notices: list[str]


class Labels:
    """Gathers the label column, and says which rows have one of the study's labels."""

    def __init__(self, path: Path, name: str, classes: Sequence[Sequence[str]]) -> None:
        self._path, self._name, self._classes = path, name, classes
        self._matcher = Matcher(classes)
        self._codes: list[NDArray[np.int16]] = []

    def add(self, cells: Cells, lines: Lines) -> NDArray[np.bool_]:
        self._codes.append(self._matcher.match(cells, lines))
        return self._codes[-1] >= 0

    def finish(self, notices: list[str]) -> NDArray[np.int64]:
        """The classes of the rows that have one. Raises InputError if none has."""
        codes = np.concatenate(self._codes)
        absent, unknown = int((codes == ABSENT).sum()), int((codes == UNKNOWN).sum())
        if absent + unknown == codes.size:
            found = f"holds {self._matcher.describe_unknown()}" if unknown else "is empty"
            expected = listing(quote(label) for group in self._classes for label in group)
            raise InputError(
                f"No row of {self._path.name} has a label of the study: "
                f"the column {quote(self._name)} {found}.",
                f"Write the labels as the study does: {expected}.",
            )
        if absent:
            notices.append(f"{counted(absent, 'row')} left out with no label in {self._name}.")
        if unknown:
            notices.append(
                f"{counted(unknown, 'row')} left out with a label that is in no class: "
                f"{self._matcher.describe_unknown()}."
            )
        return codes[codes >= 0].astype(np.int64)


class Groups:
    """Gathers the subgroup column. Each group goes by the first spelling that it has."""

    def __init__(self, path: Path, name: str) -> None:
        self._path, self._name = path, name
        self._names: dict[str, str] = {}
        self.rows: list[str] = []

    def add(self, cells: Cells) -> None:
        spellings, places = cells.distinct()
        names = list(map(self._name_of, spellings))
        if len(self._names) > MAX_CATEGORIES:
            raise InputError(
                f"The subgroup column {quote(self._name)} of {self._path.name} "
                f"has more than {MAX_CATEGORIES} values.",
                "Name a column with a few groups, such as sex or an age band.",
            )
        self.rows += map(names.__getitem__, places.tolist())

    def _name_of(self, cell: str) -> str:
        key = value_key(cell)
        if key in MISSING - {"none"}:
            return "(missing)"
        name = key if parse_number(cell) else printable(tidy(cell))
        return self._names.setdefault(key, name[:MAX_NAME_LENGTH])


def parse_table(
    path: Path, schema: TableSchema, *, labelled: bool = True, is_test_set: bool = False
) -> Parsed:
    """With `labelled`, rows without one of the study's labels are left out unread."""
    names = [feature.name for feature in schema.features]
    subgroup = schema.subgroup if is_test_set else None
    names += [schema.label] * labelled + ([subgroup] if subgroup else [])
    source = Source(path, names)
    place = dict(zip(names, source.columns(names), strict=True))
    if is_test_set:
        source.require(schema.ignore or ())  # a slip in a hand edit would leave a column in

    labels = Labels(path, schema.label, list(schema.classes.values()))
    groups = Groups(path, subgroup or "")
    numbers: dict[int, NumberColumn] = {}
    matchers: dict[int, Matcher] = {}
    for feature in schema.features:
        missing = feature.missing or ()
        if isinstance(feature, NumberFeature):
            typical = abs(feature.centre) + feature.scale
            column = NumberColumn(path, feature.name, missing=missing, typical=typical)
            numbers[place[feature.name]] = column
        else:
            matchers[place[feature.name]] = Matcher(zip(feature.categories), missing)
    codes: dict[int, list[NDArray[np.int16]]] = {index: [] for index in matchers}
    kept_lines = []

    seen = 0
    for block in source.blocks():
        seen += block.lines.size
        limits.enforce(path, seen * len(schema.features), limits.MAX_CELLS, "cells to read")
        limits.enforce(path, seen * schema.width, limits.MAX_INPUTS, "model inputs (rows x width)")
        if labelled:
            block = block.keep(labels.add(block.columns[place[schema.label]], block.lines))
        cells, lines = block.columns, block.lines
        for index, column in numbers.items():
            column.add(cells[index], lines)
        for index, matcher in matchers.items():
            codes[index].append(matcher.match(cells[index], lines))
        if subgroup:
            groups.add(cells[place[subgroup]])
        kept_lines.append(lines)

    notices = source.notices
    classes = labels.finish(notices) if labelled else np.empty(0, np.int64)
    values = settle(numbers, source.separator, notices)
    columns: list[Numbers | Categories] = []
    for feature in schema.features:
        index = place[feature.name]
        if isinstance(feature, NumberFeature):
            columns.append(Numbers(feature, values[index]))
        else:
            columns.append(Categories(feature, np.concatenate(codes[index]), matchers[index]))
    all_lines = np.concatenate(kept_lines)
    named = np.array(groups.rows) if subgroup else None
    return Parsed(columns, all_lines, classes, named, seen - all_lines.size, notices)
