"""Finds out whose each row is: by the columns that name patients, and by rows exported twice.

So a draft counts patients and names none, and patients who merely look alike are not copies.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.cells.columns import Lines, TextCells
from safe_tui.cells.profile import ColumnProfile
from safe_tui.cells.spellings import (
    MISSING,
    is_patient_id,
    is_person_fact,
    is_person_name,
    is_place,
    is_time,
    names_patients,
    words_of,
)
from safe_tui.data.patients import Repeats, id_codes
from safe_tui.data.tables.far_values import is_measured
from safe_tui.findings import Doubt, Finding
from safe_tui.numbering import numbered
from safe_tui.study.schema import code_key

_MANY = 10  # values, below which only a name makes a column an identifier
_MOST_PAIRS, _MOST_COLUMNS = 500, 200
_SERIAL = re.compile(r"\S*\d\S*")

Codes = NDArray[np.intp]

_WHOLESALE = 0.1  # of the rows, beyond those that chance explains
_MIX = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Patients:
    of_row: Codes
    identifiers: tuple[int, ...] = ()
    """The places of the columns that name patients."""
    repeats: Repeats | None = None
    """Of the column that best shows a patient's several rows."""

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
    repeats = _repeats(table, free, counting)
    if not counting:
        first = originals(table.columns)
        return Patients(
            np.arange(len(cells[label_at])) if first is None else first, tuple(found), repeats
        )

    def rank(at: int) -> tuple[bool, int]:
        # Patients share a first name, so it counts only where nothing else does.
        is_shared = bool({"first", "given", "vorname"} & set(words_of(header[at])))
        return is_shared, table.values(at)

    by = min(counting, key=rank)  # the fewest patients that the file allows
    return Patients(_owners(table.columns[by]), tuple(found), repeats)


def owners_by(ids: Sequence[str]) -> Codes:
    """As few patients as a column of ids allows, for the floors of a draft."""
    return _owners(id_codes(TextCells(ids)))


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

    def could_be_an_id(self, at: int) -> bool:
        """Unless its name says so, it is no time, and nearly every row has one."""
        name, is_filled = self.header[at], np.mean(self.columns[at] >= 0) >= 0.9
        return names_patients(name, self.values(at)) or (bool(is_filled) and not is_time(name))

    def is_patient(self, at: int) -> bool:
        """Of an identifier: whether the rows that share a value are surely one patient's."""
        name = self.header[at]
        if self.values(at) == np.count_nonzero(self.columns[at] >= 0):
            return False
        if is_patient_id(name) or self.has_person_facts(at):
            return True
        return names_patients(name, self.values(at)) and bool(self._agreeing(at, [self.label_at]))

    def has_few_rows_each(self, at: int) -> bool:
        """Texts that each belong to a few rows, and are no words, dates, places or codes."""
        counts, name = np.bincount(self.columns[at] + 1)[1:], self.header[at]
        values, rows = self.values(at), counts.sum()
        if values < 2 * _MANY or not 2 * values <= rows <= _MANY * values or is_place(name):
            return False
        if counts.max() > min(rows / 10, 5 * rows / values):
            return False
        profile = ColumnProfile(name, self.cells[at])
        is_serial = all(_SERIAL.fullmatch(key) for key in profile.counts)
        return is_serial and not (profile.is_number() or profile.is_date() or profile.is_code())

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


def _repeats(table: _CodedColumns, free: list[int], identifiers: list[int]) -> Repeats | None:
    header, rows = table.header, len(table.columns[0])
    free = [at for at in free if table.could_be_an_id(at)]
    identifiers = [at for at in identifiers if at in free]
    plain = [at for at in identifiers if table.is_patient(at)]
    suspects = plain
    # Beside a patient's id that never repeats, whatever repeats is something else.
    if not plain and not any(is_patient_id(header[at]) and table.values(at) == rows for at in free):
        suspects = [*identifiers, *filter(table.has_few_rows_each, free)]
        suspects = [at for at in suspects if not is_person_name(header[at])]

    def rank(at: int) -> tuple[bool, bool, int]:
        return not is_patient_id(header[at]), is_person_name(header[at]), table.values(at)

    for at in sorted(suspects, key=rank):
        if (patients := np.unique(owners_by(table.cells[at])).size) < rows:
            return Repeats(header[at], rows, patients, is_plain=bool(plain))
    return None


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


def copied_visits(columns: Sequence[NDArray[Any]], lines: Lines, patients: Codes) -> list[Finding]:
    """A patient's visits may well be alike. One row under several ids would add patients."""
    hashes = _row_hashes([numbered(patients), *columns])
    own = np.sort(np.unique(hashes, return_index=True)[1])
    found = copied_rows([column[own] for column in columns], np.take(lines, own))
    if (again := patients.size - own.size) > _WHOLESALE * patients.size:
        cause = (
            f"{again:,} of {patients.size:,} rows repeat an earlier one of the same patient. "
            "The patient counts once, but each row is used."
        )
        found.append(Finding.notice(Doubt.COPIED_ROWS.value, cause, "Export each visit once."))
    return found


def _row_hashes(columns: Sequence[NDArray[Any]]) -> NDArray[np.uint64]:
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes = (hashes ^ column.astype(np.float64).view(np.uint64)) * _MIX
        hashes ^= hashes >> np.uint64(29)
    return hashes


def originals(
    columns: Sequence[NDArray[Any]], *, by_identifier: bool = False
) -> NDArray[np.intp] | None:
    """For each row, the first that equals it. None unless rows are copied wholesale."""
    rows = len(columns[0])
    _, first, place, counts = np.unique(
        _row_hashes(columns), return_index=True, return_inverse=True, return_counts=True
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
