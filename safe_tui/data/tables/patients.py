"""Finds out whose each row is: by the columns that name patients, and by rows exported twice.

So a draft counts patients and names none, and patients who merely look alike are not copies.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.cells.columns import Lines, TextCells
from safe_tui.cells.profile import ColumnProfile
from safe_tui.cells.spellings import MISSING, is_person_fact, is_place, names_patients, words_of
from safe_tui.data.tables.far_values import is_measured
from safe_tui.findings import Doubt, Finding
from safe_tui.study.schema import code_key

_MANY = 10  # values, below which only a name makes a column an identifier
_MOST_PAIRS, _MOST_COLUMNS = 500, 200

Codes = NDArray[np.intp]

_WHOLESALE = 0.1  # of the rows, beyond those that chance explains
_MIX = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Patients:
    of_row: Codes
    identifiers: tuple[int, ...] = ()
    """The places of the columns that name patients."""
    by: int | None = None
    """The one of them that gives `of_row`."""

    @property
    def repeat(self) -> bool:
        return np.unique(self.of_row).size < self.of_row.size


def find_patients(
    header: Sequence[str], cells: Sequence[Sequence[str]], label_at: int, kept: Collection[int]
) -> Patients:
    """`cells` are by column. The label and the columns in `kept` are never identifiers."""
    table = _CodedColumns(header, cells, list(map(value_codes, cells)), label_at)
    free = [at for at in range(len(header)) if at != label_at and at not in kept]
    named = [at for at in free if names_patients(header[at], table.values(at))]
    found = [*named, *(at for at in free if at not in named and table.behaves_like_one(at))]
    # An identifier that was blanked out, or that is a small code after all, counts nobody.
    counting = [at for at in found if table.values(at) >= _MANY or table.has_person_facts(at)]
    if not counting:
        first = originals(table.columns)
        return Patients(np.arange(len(cells[label_at])) if first is None else first, tuple(found))

    def rank(at: int) -> tuple[bool, int]:
        # Patients share a first name, so it counts only where nothing else does.
        is_shared = bool({"first", "given", "vorname"} & set(words_of(header[at])))
        return is_shared, table.values(at)

    by = min(counting, key=rank)  # the fewest patients that the file allows
    return Patients(_owners(table.columns[by]), tuple(found), by)


def _owners(codes: Codes) -> Codes:
    """Where many cells are blank, the identifier stands on each patient's first row alone."""
    rows = np.arange(codes.size)
    if codes[0] >= 0 and np.mean(codes < 0) > 0.4:
        return codes.take(np.maximum.accumulate(np.where(codes < 0, 0, rows)))
    return np.where(codes < 0, -1 - rows, codes)


@dataclass(frozen=True)
class _CodedColumns:
    header: Sequence[str]
    cells: Sequence[Sequence[str]]
    columns: Sequence[Codes]
    label_at: int

    def values(self, at: int) -> int:
        return int(np.count_nonzero(np.bincount(self.columns[at] + 1)[1:]))

    def behaves_like_one(self, at: int) -> bool:
        """Whatever it is called, the rows of one patient agree on sex, age or the outcome."""
        codes, name = self.columns[at], self.header[at]
        counts = np.bincount(codes + 1)[1:]
        if self.values(at) < _MANY or counts.max() > counts.sum() / 5 or is_person_fact(name):
            return False
        # A number can set the outcome, as a score does, and a place has its own measurements.
        by_outcome = self.values(at) >= 2 * _MANY and bool(self._agreeing(at, [self.label_at]))
        by_fact, by_measure = self.has_person_facts(at), bool(self._agreeing(at, self._measured))
        if not (by_fact or by_outcome or by_measure):
            return False
        profile = ColumnProfile(name, self.cells[at])
        if profile.is_date():
            return False
        if profile.is_number():
            is_long = profile.is_long_serial()
            return (is_long and (by_fact or by_outcome)) or (by_fact and profile.counts_up())
        return by_fact or (not profile.is_code() and (by_outcome or not is_place(name)))

    def has_person_facts(self, at: int) -> bool:
        return self.values(at) > 1 and bool(self._agreeing(at, self._facts))

    @cached_property
    def _facts(self) -> list[int]:
        return [at for at, name in enumerate(self.header) if is_person_fact(name)]

    @cached_property
    def _measured(self) -> list[int]:
        many = [at for at in range(len(self.header)) if self.values(at) >= 2 * _MANY]
        return [at for at in many[:_MOST_COLUMNS] if ColumnProfile("", self.cells[at]).fractions]

    def _agreeing(self, at: int, others: Sequence[int]) -> list[int]:
        """Those on which the rows that share a value agree, far beyond chance."""
        order = np.argsort(self.columns[at], kind="stable")
        ordered = self.columns[at][order]
        pairs = np.flatnonzero((ordered[1:] == ordered[:-1]) & (ordered[1:] >= 0))
        pairs = pairs[:: 1 + pairs.size // _MOST_PAIRS]
        one, next_one = order[pairs], order[pairs + 1]

        def agrees(codes: Codes) -> bool:
            if np.mean(codes[one] == codes[next_one]) < 0.98:
                return False
            chance = np.square(np.bincount(codes + 1) / codes.size).sum()
            return bool(chance < 0.9 and chance**pairs.size < 1e-4)

        return [each for each in others if each != at and pairs.size and agrees(self.columns[each])]


def value_codes(cells: Sequence[str]) -> NDArray[np.intp]:
    """A number for each value, and -1 for a missing one."""
    spellings, places = TextCells(cells).distinct()
    codes = dict.fromkeys(MISSING, -1)
    found = [codes.setdefault(code_key(cell), len(codes)) for cell in spellings]
    return np.array(found, np.intp).take(places)


def copied_rows(
    columns: Sequence[NDArray[Any]], lines: Lines, owners: NDArray[Any] | None = None
) -> list[Finding]:
    """With `owners`, the rows' identifiers, even rows of a few codes can be told from copies."""
    first = None if owners is None else originals([owners, *columns], by_identifier=True)
    if first is None and (first := originals(columns)) is None:
        return []
    copies = np.flatnonzero(first != np.arange(first.size))
    cause = f"{copies.size:,} of {first.size:,} rows repeat an earlier one, and would count again."
    pair = lines[first[copies[0]]], lines[copies[0]]
    return [Finding.doubt(Doubt.COPIED_ROWS, cause, "Export each row once.", *pair)]


def originals(
    columns: Sequence[NDArray[Any]], *, by_identifier: bool = False
) -> NDArray[np.intp] | None:
    """For each row, the first that equals it. None unless rows are copied wholesale."""
    rows = len(columns[0])
    hashes = np.zeros(rows, np.uint64)
    for column in columns:
        hashes = (hashes ^ column.astype(np.float64).view(np.uint64)) * _MIX
        hashes ^= hashes >> np.uint64(29)
    _, first, place, counts = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    copied = 1 - first.size / rows
    if copied <= _WHOLESALE or not any(is_measured(column[first]) for column in columns):
        return None
    if by_identifier and 2 * np.unique(columns[0]).size > first.size:
        return first[place]
    # Chance never gives every one of many rows the same multiple.
    if first.size >= 30 and np.gcd.reduce(counts) > 1:
        return first[place]
    # The share that would repeat if the columns were independent. They are not, hence the 3.
    expected = rows / 2
    for column in columns:
        expected *= np.square(np.unique(column[first], return_counts=True)[1] / first.size).sum()
    return first[place] if copied > _WHOLESALE + 3 * expected else None
