"""Reads what is true of each row: its class, its number, or its follow-up time and event."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.cells.categories import ABSENT, UNKNOWN, Matcher, label_findings, tally
from safe_tui.cells.columns import Cells, Lines
from safe_tui.cells.numbers import parse_number
from safe_tui.cells.spellings import DATE
from safe_tui.data.tables.number_columns import NumberColumn
from safe_tui.errors import InputError
from safe_tui.findings import Doubt, Finding, listing, quote
from safe_tui.study.schema import NumberFeature, OutcomeKeys, fold
from safe_tui.study.settings import Schema
from safe_tui.text import counted

Classes = Mapping[str, Sequence[str]]
Mask = NDArray[np.bool_]
AS_DURATION = "Give the time from the start of follow-up to its end, as a number."


class TargetError(InputError):
    """The outcome cannot be read."""


def measure_of(schema: Schema) -> NumberFeature | None:
    """The outcome's column of numbers, as if it were a feature: the time, or else the label."""
    if schema.time:
        return NumberFeature(name=schema.time, centre=0, scale=schema.typical_number or 1)
    if schema.label_centre is None or schema.label_scale is None:
        return None
    return NumberFeature(name=schema.label, centre=schema.label_centre, scale=schema.label_scale)


class TargetColumns:
    """The label's column, of classes or else of numbers, and the time's where there is one."""

    def __init__(
        self,
        path: Path,
        label: str,
        classes: Classes,
        keys: OutcomeKeys,
        *,
        strict: bool,
        noun: str = "row",
    ) -> None:
        """`strict` is for a test set. `noun` is what messages call a row."""
        self.names = [label, keys.time] if keys.time else [label]
        self.spellings = [each for group in classes.values() for each in group]
        self._labels = _Labels(path, label, classes, strict, noun) if classes else None
        self._numbers = None
        if keys.time or not classes:
            self._numbers = _Numbers(path, self.names[-1], keys, noun)
        self._has_number: list[Mask] = []

    def add(self, columns: Sequence[Cells], lines: Lines) -> Mask:
        """Which of these rows have a target. `columns` are those of `names`."""
        kept = self._labels.add(columns[0], lines) if self._labels else np.ones(len(lines), bool)
        if self._numbers:
            self._has_number.append(
                self._numbers.add(columns[-1].keep(kept), np.array(lines)[kept])
            )
            kept[kept.nonzero()] = self._has_number[-1]
        return kept

    def finish(
        self, findings: list[Finding], separator: str | None, marks: Counter[str] | None = None
    ) -> NDArray[Any]:
        """The targets of those rows. `marks` are the decimal marks of the file's other columns."""
        codes = self._labels.finish(findings) if self._labels else None
        if not self._numbers:
            assert codes is not None
            return codes
        numbers = self._numbers.finish(findings, separator, marks or Counter())
        if not self._labels or codes is None:
            return numbers
        findings += self._labels.doubt_event_codes()
        return np.column_stack([numbers, codes[np.concatenate(self._has_number)]])


class _Labels:
    def __init__(self, path: Path, name: str, classes: Classes, strict: bool, noun: str) -> None:
        self._path, self._name, self._classes, self._noun = path, name, classes, noun
        self._matcher = Matcher(classes.values(), strict=strict, is_label=True)
        self._codes: list[NDArray[np.int16]] = []

    def add(self, cells: Cells, lines: Lines) -> Mask:
        codes = self._matcher.match(cells, lines)
        if self._path.is_dir():  # a cell may be empty on purpose, but an image is put in a folder
            spellings, places = cells.distinct()
            for place in places[codes == ABSENT].tolist():
                self._matcher.unknown[spellings[place] or "(in no folder)"] += 1
            codes[codes == ABSENT] = UNKNOWN
        self._codes.append(codes)
        return codes >= 0

    def finish(self, findings: list[Finding]) -> NDArray[np.int64]:
        codes, unknown = np.concatenate(self._codes), self._matcher.unknown
        if not (codes >= 0).any():
            found = f"the column {quote(self._name)} "
            found += f"holds {tally(unknown)}" if unknown else "is empty"
            remedy = "Write the labels"
            if self._noun == "image":  # which may be in a folder or an archive, with no column
                found = f"it has {tally(unknown) or 'none'}"
                remedy = "Name the folders or write the labels"
            spellings = (quote(each) for group in self._classes.values() for each in group)
            raise TargetError(
                f"No {self._noun} of {self._path.name} has a label of the study: {found}.",
                f"{remedy} as the study does: {listing(spellings)}.",
            )
        lines = filter(None, [self._matcher.first_unknown_line])
        findings += label_findings(codes, unknown, self._noun, *lines)
        return codes[codes >= 0].astype(np.int64)

    def doubt_event_codes(self) -> list[Finding]:
        """Coded 1 and 2, the censored would all be read as events, however few the 2s are."""
        codes, unknown = np.concatenate(self._codes), self._matcher.unknown
        if (codes == 0).any() and (codes == 1).any():
            return []
        if not unknown and not (codes == 1).any():
            return []
        meanings = (listing(map(quote, group)) for group in self._classes.values())
        what = "the event" if (codes == 1).any() else "no event"
        others = f", beside {tally(unknown)}, which the study lacks" if unknown else ""
        return [
            Finding.doubt(
                Doubt.SHIFTED_CODES,
                f"By {self._name}, every usable {self._noun} has {what}{others}.",
                "The study has {} for no event, and {} for the event. Write or map the codes "
                "to those.".format(*meanings),
            )
        ]


class _Numbers:
    """A label that is a number, or a follow-up time."""

    def __init__(self, path: Path, name: str, keys: OutcomeKeys, noun: str) -> None:
        self._path, self._name, self._noun, self._is_time = path, name, noun, bool(keys.time)
        missing = keys.outcome_missing or ()
        self._codes = [code.value for code in map(parse_number, missing) if code]
        self._column = NumberColumn(path, name, missing=missing, typical=keys.typical_number)
        self._known: list[Mask] = []
        self._lines: list[NDArray[np.int64]] = []

    def add(self, cells: Cells, lines: NDArray[np.int64]) -> Mask:
        values, doubts, _ = self._column.add(cells, lines)
        known = ~np.isnan(values) & ~np.isin(values, self._codes)
        known &= (doubts == 0) | ~np.isin(np.rint(values * 1000), self._codes)  # as 9,999
        self._known.append(known)
        self._lines.append(lines[known])
        return known

    def finish(
        self, findings: list[Finding], separator: str | None, marks: Counter[str]
    ) -> NDArray[np.float64]:
        column, known, name = self._column, np.concatenate(self._known), quote(self._name)
        what = "follow-up time" if self._is_time else "label"
        if fault := column.fault():
            remedy = f"Correct each cell, or empty it if the {what} is not known."
            if self._is_time and column.first_word and DATE.fullmatch(fold(column.first_word[1])):
                remedy = AS_DURATION
            raise TargetError(f"{self._path.name}, {fault}.", remedy)
        if not known.any():
            raise TargetError(
                f"No {self._noun} of {self._path.name} has a {what} in {name}.",
                "Fill that column in, with numbers.",
            )
        values = column.finish(marks + column.marks, separator, findings)[known] + 0.0
        if self._is_time and (negative := np.flatnonzero(values < 0)).size:
            raise TargetError(
                f"{self._path.name}, line {np.concatenate(self._lines)[negative[0]]}: the "
                f"follow-up time {name} is {values[negative[0]]:g}, and is below 0 in "
                f"{counted(negative.size, self._noun)} in all.",
                "Correct each such time. If it is not known, empty the cell, or have the study "
                "list its code in data.outcome_missing.",
            )
        if absent := known.size - values.size:
            cause = f"{counted(absent, self._noun)} left out with no {what}."
            findings.append(Finding.notice("no-time" if self._is_time else "no-label", cause))
        return values
