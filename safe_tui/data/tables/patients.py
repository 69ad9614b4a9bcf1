"""Finds the columns that say whose row it is, so that a draft counts patients and names none."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.tables.copies import originals, value_codes
from safe_tui.data.tables.profile import Profile
from safe_tui.study.schema import name_key

_PERSON = "patient|pat|pt|person|subject|subj|participant|record|chart|member|nhs"
_SURELY = re.compile(
    rf"(\w+ )?({_PERSON}) ?(id|identifier|name|no|nr|nbr|num|number|code|key)\.?"
    r"|mrn|ssn|usubjid|surname|(first|last|full|family|given) ?name"
)
_PERHAPS = re.compile(r"[pe]?id|name|patient|subject|(case|study) ?(id|no|number)")
_PLACE = re.compile(r"hosp|site|cent(re|er)|clinic|ward|zip|post|county|region|city")
_MANY = 10  # values, below which a column is one of categories unless its name says otherwise


@dataclass(frozen=True)
class Patients:
    of_row: NDArray[np.intp]
    identifiers: tuple[int, ...] = ()
    """The places of the columns that name patients. The first gives `of_row`."""

    @property
    def repeat(self) -> bool:
        return np.unique(self.of_row).size < self.of_row.size


def find_patients(
    header: Sequence[str], cells: Sequence[Sequence[str]], label_at: int, kept: Collection[int]
) -> Patients:
    """`cells` are by column. The label and the columns in `kept` are never identifiers."""
    columns = list(map(value_codes, cells))
    chances = np.array([_chance_of_a_match(column) for column in columns])
    found = [
        at
        for at, name in enumerate(header)
        if at != label_at
        and at not in kept
        and _names_patients(name, cells[at], at, columns, chances, label_at)
    ]
    rows = np.arange(len(cells[label_at]))
    if not found:
        first = originals(columns)
        return Patients(rows if first is None else first)
    owners = {at: np.where(columns[at] < 0, -1 - rows, columns[at]) for at in found}
    # The fewest patients that they allow. Names are shared, so a column of numbers comes first.
    found.sort(key=lambda at: ("name" in header[at].lower(), np.unique(owners[at]).size))
    return Patients(owners[found[0]], tuple(found))


def _chance_of_a_match(column: NDArray[np.intp]) -> float:
    return float(np.square(np.bincount(column + 1) / column.size).sum())


def _names_patients(
    name: str,
    cells: Sequence[str],
    at: int,
    columns: Sequence[NDArray[np.intp]],
    chances: NDArray[np.float64],
    label_at: int,
) -> bool:
    key, counts = name_key(name), np.bincount(columns[at][columns[at] >= 0])
    values = int(np.count_nonzero(counts))
    if _SURELY.fullmatch(key) or (_PERHAPS.fullmatch(key) and values >= _MANY):
        return values > 0
    if values < _MANY or counts.max() > counts.sum() / 5 or _PLACE.search(key):
        return False
    # Whatever it is called, a patient's rows agree on much else: sex, birth, often the outcome.
    order = np.argsort(columns[at], kind="stable")
    ordered = columns[at][order]
    pairs = np.flatnonzero((ordered[1:] == ordered[:-1]) & (ordered[1:] >= 0))[:500]
    if pairs.size < _MANY:
        return False
    one, next_one = order[pairs], order[pairs + 1]
    telling = [each for each in np.flatnonzero(chances < 0.9).tolist() if each != at][:200]
    tied = [
        each
        for each in {*telling, label_at}
        if np.mean(columns[each][one] == columns[each][next_one]) >= 0.98
        and chances[each] ** pairs.size < 1e-4
    ]
    is_tied = label_at in tied or len(tied) >= max(2, len(telling) / 5)
    return is_tied and Profile(name, cells).could_name_patients()
