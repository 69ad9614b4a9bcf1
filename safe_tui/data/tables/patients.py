"""Finds the columns that say whose row it is, so that a draft counts patients and names none."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from safe_tui.cells.profile import Profile
from safe_tui.cells.spellings import is_person_fact, is_place, names_patients, words_of
from safe_tui.data.tables.copies import originals, value_codes

_MANY = 10  # values, below which only a name makes a column an identifier
_MOST_PAIRS, _MOST_COLUMNS = 500, 200

Codes = NDArray[np.intp]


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
    table = _Table(header, cells, list(map(value_codes, cells)), label_at)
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
class _Table:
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
        profile = Profile(name, self.cells[at])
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
        return [at for at in many[:_MOST_COLUMNS] if Profile("", self.cells[at]).fractions]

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
