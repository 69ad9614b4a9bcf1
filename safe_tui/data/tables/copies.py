"""Tells rows that were exported twice from patients who merely look alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.cells.columns import Lines, TextCells
from safe_tui.cells.spellings import MISSING
from safe_tui.data.tables.far_values import is_measured
from safe_tui.findings import Doubt, Finding
from safe_tui.study.schema import code_key

_WHOLESALE = 0.1  # of the rows, beyond those that chance explains
_MIX = np.uint64(0x9E3779B97F4A7C15)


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
