"""Reads the columns that a schema names, in one pass over the file."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.cells.categories import ABSENT, UNKNOWN, Matcher, tally
from safe_tui.cells.columns import Cells
from safe_tui.cells.numbers import parse_number
from safe_tui.cells.spellings import MISSING_WORDS
from safe_tui.data.dataset import Lost
from safe_tui.data.mapping.entries import NO_MAPPING, SiteMapping
from safe_tui.data.patients import PatientColumn, id_codes
from safe_tui.data.split import SplitColumn, no_split_error
from safe_tui.data.tables import limits
from safe_tui.data.tables.number_columns import NumberColumn, settle, unreadable
from safe_tui.data.tables.source import TableSource
from safe_tui.data.tables.spare_columns import SpareColumns
from safe_tui.data.targets import TargetColumns, TargetError
from safe_tui.errors import InputError
from safe_tui.findings import Finding, quote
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
    labels: NDArray[Any]  # empty when labels were not asked for
    groups: NDArray[np.str_] | None
    patients: NDArray[np.int64] | None
    is_test: NDArray[np.bool_] | None  # only at a site
    spare: SpareColumns | None  # only where the study names no patient
    left_out: int
    no_label: Lost
    findings: list[Finding]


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
        if key in MISSING_WORDS - {"none"}:
            return "(missing)"
        name = key if parse_number(cell) else printable(tidy(cell))
        return self._names.setdefault(key, name[:MAX_NAME_LENGTH])


def parse_table(
    path: Path,
    schema: TableSchema,
    mapping: SiteMapping = NO_MAPPING,
    *,
    labelled: bool = True,
    is_test_set: bool = False,
) -> Parsed:
    """With `labelled`, rows without one of the study's labels are left out unread."""
    names = [feature.name for feature in schema.features]
    subgroup = schema.subgroup if is_test_set else None
    labels = TargetColumns(path, schema.label, schema.classes, schema, strict=is_test_set)
    names += labels.names * labelled + ([subgroup] if subgroup else [])
    patient, split = (schema.patient, schema.split) if labelled else (None, None)
    source = TableSource(path, [*names, *filter(None, [patient, split])], mapping)
    place = dict(zip(names, source.columns(names), strict=True))
    if (split_at := source.find(split)) is None and split and not is_test_set:
        raise no_split_error(path, split)
    if is_test_set:
        source.require(schema.ignore or ())  # a slip in a hand edit would leave a column in

    groups = Groups(path, subgroup or "")
    numbers: dict[int, NumberColumn] = {}
    matchers: dict[int, Matcher] = {}
    for feature in schema.features:
        missing = feature.missing or ()
        if isinstance(feature, NumberFeature):
            typical = abs(feature.centre) + feature.scale
            numbers[place[feature.name]] = NumberColumn(
                path, feature.name, missing=missing, typical=typical, is_flag=is_flag(feature)
            )
        else:
            matchers[place[feature.name]] = Matcher(
                zip(feature.categories), missing, strict=is_test_set
            )
    codes: dict[int, list[NDArray[np.int16]]] = {index: [] for index in matchers}
    kept_lines, unlabelled = [], [np.empty(0, np.int64)]
    patients, patient_at = PatientColumn(path, patient or ""), source.find(patient)
    sides, is_test = SplitColumn(path, split or ""), []
    spare = None
    if labelled and not patient:
        used = {at for at in (*place.values(), split_at) if at is not None}
        spare = SpareColumns(source.header, sorted(used), place[schema.label])

    seen = 0
    listed = {place[f.name]: f.categories for f in schema.features if f.kind == "category"}
    if labelled and labels.spellings:
        listed[place[schema.label]] = tuple(labels.spellings)
    for block in source.blocks(listed):
        seen += block.lines.size
        limits.enforce(path, seen * len(schema.features), limits.MAX_CELLS, "cells to read")
        limits.enforce(path, seen * schema.width, limits.MAX_INPUTS, "model inputs (rows x width)")
        if split_at is not None:
            ids = None if patient_at is None else block.columns[patient_at]
            marked = sides.add(block.columns[split_at], block.lines, ids)
            if is_test_set and not (block := block.keep(marked)).lines.size:
                continue
        if labelled:
            has_label = labels.add([block.columns[place[n]] for n in labels.names], block.lines)
            if patient_at is not None and not has_label.all():
                unlabelled.append(id_codes(block.columns[patient_at].keep(~has_label)))
            else:
                unlabelled.append(np.full(np.count_nonzero(~has_label), -1))
            block = block.keep(has_label)
            if split_at is not None and not is_test_set:
                is_test.append(marked[has_label])
        cells, lines = block.columns, block.lines
        for index, column in numbers.items():
            column.add(cells[index], lines)
        for index, matcher in matchers.items():
            codes[index].append(matcher.match(cells[index], lines))
        if subgroup:
            groups.add(cells[place[subgroup]])
        if patient_at is not None:
            patients.add(cells[patient_at], lines)
        if spare:
            spare.add(block)
        kept_lines.append(lines)

    findings = source.findings
    if split_at is not None:
        sides.finish(findings, is_test_set=is_test_set)
    marks = sum((column.marks for column in numbers.values()), Counter[str]())
    try:
        targets = labels.finish(findings, source.separator, marks) if labelled else np.empty(0)
    except TargetError as error:
        raise _with_other_faults(error, path, schema, mapping) from None
    categories = {
        feature.name: Categories(feature, np.concatenate(codes[at]), matchers[at])
        for feature in schema.features
        if isinstance(feature, CategoryFeature) and (at := place[feature.name]) in matchers
    }
    if unread := unreadable(path, numbers.values(), *_strangers(categories.values())):
        raise unread
    values = settle(numbers, source.separator, findings)
    exported = sum((each.export_codes for each in numbers.values()), Counter[str]())
    if exported := sum((each.export_codes for each in matchers.values()), exported):
        cause = f"{counted(exported.total(), 'cell')} read as missing: {tally(exported)}."
        findings.append(Finding.notice("missing-word", cause))
    columns = [
        Numbers(feature, values[place[feature.name]])
        if isinstance(feature, NumberFeature)
        else categories[feature.name]
        for feature in schema.features
    ]
    all_lines = np.concatenate(kept_lines)
    named = np.array(groups.rows) if subgroup else None
    whose = patients.finish(all_lines, findings) if patient else None
    aside, left_out = np.concatenate(is_test) if is_test else None, seen - all_lines.size
    lost = Lost.of(np.concatenate(unlabelled))
    return Parsed(columns, all_lines, targets, named, whose, aside, spare, left_out, lost, findings)


def is_flag(feature: NumberFeature) -> bool:
    """Whether the figures are those that a draft gives a column of 0 and 1."""
    centre, scale = feature.centre, feature.scale
    return (scale == 0.5 and 0 <= centre <= 1) or (scale == 1 and centre in (0, 1))


def _strangers(columns: Iterable[Categories]) -> Iterator[str]:
    for column in columns:
        if (column.codes == UNKNOWN).any() and column.codes.max() < 0:
            yield f"column {quote(column.feature.name)} has none of the study's categories"


def _with_other_faults(
    error: InputError, path: Path, schema: TableSchema, mapping: SiteMapping
) -> InputError:
    """Rows with no label go unread, and an export that has other labels has other codes too."""
    try:
        parse_table(path, schema, mapping, labelled=False)
    except InputError as other:
        return InputError(f"{error.cause} {other.cause}", f"{error.remedy} {other.remedy}")
    return error
