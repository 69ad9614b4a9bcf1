"""Reads numbers as people write them, with either decimal mark.

Most cells can be read in one way only. `1,234` and `1.234` cannot: they are *doubtful*, and are
read as decimals until the whole file has been seen, when `settle` decides.
"""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.tables.cells import Cells, Lines, Reads
from safe_tui.data.tables.missing import MISSING
from safe_tui.data.tables.wording import quote
from safe_tui.errors import InputError
from safe_tui.study.schema import MAX_MAGNITUDE, fold

_DOUBTFUL = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_UNGROUPED = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(
    r"(?P<whole>[+-]?[1-9]\d{0,2}(?P<group>[.,' ])(?:\d{2,3}(?P=group))*\d{3})"
    r"(?:(?!(?P=group))(?P<mark>[.,])(?P<fraction>\d+))?",
    re.ASCII,
)
_OTHER_MARK = {".": ",", ",": "."}


class Number(NamedTuple):
    value: float
    mark: str  # the decimal mark that the spelling shows or implies, if any
    doubtful: bool = False


def parse_number(cell: str) -> Number | None:
    """The finite number that a cell spells, or None."""
    if not cell.isascii() and any(char.isdigit() and not char.isdecimal() for char in cell):
        return None  # folding would turn a superscript into a digit: ten cubed into 103
    text = fold(cell)
    if _UNGROUPED.fullmatch(text):
        mark = "." if "." in text else "," if "," in text else ""
        number = Number(float(text.replace(",", ".")), mark, bool(_DOUBTFUL.fullmatch(text)))
    elif match := _GROUPED.fullmatch(text):
        group = match["group"]
        if group != "," and re.search(r"\D\d\d" + re.escape(group), match["whole"][1:]):
            return None  # only India groups by two, with commas; 1.02.003 is a code
        digits = f"{match['whole'].replace(group, '')}.{match['fraction'] or 0}"
        number = Number(float(digits), match["mark"] or _OTHER_MARK.get(group, ""))
    else:
        return None
    return number if abs(number.value) <= MAX_MAGNITUDE else None


def number_text(value: float) -> str:
    """A spelling that reads back as exactly `value`, and is never doubtful."""
    text = repr(value).removesuffix(".0")
    return text + "0" if _DOUBTFUL.fullmatch(text) else text


class NumberColumn:
    """Gathers a column of numbers, a batch at a time. A missing value is NaN."""

    def __init__(
        self, path: Path, name: str, *, missing: Iterable[str] = (), typical: float | None = None
    ) -> None:
        """`missing` adds words for a missing value; `typical` is the size that a study expects."""
        self.marks: set[str] = set()  # the decimal marks that its cells prove
        self._path = path
        self._name = name
        self._typical = typical
        self._missing = MISSING | {fold(word) for word in missing if not parse_number(word)}
        self._seen_missing = {""}
        self._values: list[NDArray[np.float64]] = []
        self._doubts: list[NDArray[np.uint8]] = []
        self._first_doubt: dict[str, tuple[int, str]] = {}

    def add(self, cells: Cells, lines: Lines) -> None:
        """Raises InputError at the first cell that is neither a number nor missing."""
        reads = cells.plain_numbers(self._seen_missing) or self._read_each(cells, lines)
        for mark in ".,":
            if mark not in self._first_doubt and (doubtful := reads.doubts == ord(mark)).any():
                row = int(doubtful.argmax())
                self._first_doubt[mark] = int(lines[row]), cells[row]
        self.marks |= reads.marks
        self._values.append(reads.values)
        self._doubts.append(reads.doubts)

    def _read_each(self, cells: Cells, lines: Lines) -> Reads:
        spellings, places = cells.distinct()
        values, doubts = np.full(len(spellings), np.nan), np.zeros(len(spellings), np.uint8)
        marks = set()
        for at, cell in enumerate(spellings):
            if number := parse_number(cell):
                values[at] = number.value
                if number.doubtful:
                    doubts[at] = ord(number.mark)
                elif number.mark:
                    marks.add(number.mark)
            elif fold(cell) in self._missing:
                self._seen_missing.add(cell.strip())
            else:
                line = int(lines[int((places == at).argmax())])
                raise InputError(
                    f"{self._place(line)}: {quote(cell)} is not a number.",
                    "Correct the cell, or empty it if the value is missing.",
                )
        return Reads(values[places], doubts[places], marks)

    def finish(
        self, file_marks: set[str], separator: str | None, notices: list[str]
    ) -> NDArray[np.float64]:
        """The whole column, with its doubtful cells decided."""
        values = np.concatenate([np.empty(0), *self._values])
        self._values.clear()
        for mark in self._first_doubt:
            doubtful = np.concatenate(self._doubts) == ord(mark)
            known = self.marks or file_marks
            if len(known) == 1:
                is_decimal = mark in known
            else:
                is_decimal = self._ask_study(mark, values[doubtful], separator, notices)
            if not is_decimal:
                values[doubtful] = np.rint(values[doubtful] * 1000)
        self._doubts.clear()
        return values

    def _ask_study(
        self, mark: str, values: NDArray[np.float64], separator: str | None, notices: list[str]
    ) -> bool:
        """Whether `mark` is a decimal mark, when the file's other numbers do not say."""
        line, cell = self._first_doubt[mark]
        if mark == "." and separator == ",":
            return True
        decimal, whole = cell.strip().replace(",", "."), cell.strip().replace(mark, "")
        if self._typical:
            # The two readings are 1,000 times apart, so at most one is within a factor of 20.
            size = float(np.median(np.abs(values))) / self._typical
            for factor, reading in ((1, decimal), (1000, whole)):
                if 1 / 20 < size * factor < 20:
                    notices.append(
                        f"{self._name}: {quote(cell)} on line {line} and cells like it are read "
                        f"as {reading} is, which fits the study's scale."
                    )
                    return factor == 1
        if mark == "." and separator != ";":  # semicolons go with a locale of decimal commas
            return True
        raise InputError(
            f"{self._place(line)}: {quote(cell)} may mean {decimal} or {whole}, "
            "and no other number in the file shows which.",
            "Save the column without thousands separators, or with four decimals.",
        )

    def _place(self, line: int) -> str:
        return f"{self._path.name}, line {line}, column {quote(self._name)}"


def settle(
    columns: Mapping[int, NumberColumn], separator: str | None, notices: list[str]
) -> dict[int, NDArray[np.float64]]:
    """Finish the number columns of one file, which are evidence for each other's marks."""
    marks = {mark for column in columns.values() for mark in column.marks}
    return {key: column.finish(marks, separator, notices) for key, column in columns.items()}
