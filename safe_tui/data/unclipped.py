"""What clipping took from a table's inputs. Only the rows that lost something take up room."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

Far = tuple[NDArray[np.intp], NDArray[np.float64]]
"""The rows at which one input was clipped, and its scaled values there."""


@dataclass(frozen=True, eq=False)
class Unclipped:
    _inputs: tuple[int, ...]
    _values: NDArray[np.float64]
    """A column for each of those inputs, with 0 where nothing was lost. Line 0 has only zeros."""
    _line_of_row: NDArray[np.int32]

    @classmethod
    def gather(cls, rows: int, by_input: Mapping[int, Far]) -> Self:
        by_input = {at: far for at, far in by_input.items() if far[0].size}
        line_of_row = np.zeros(rows, np.int32)
        for far_rows, _ in by_input.values():
            line_of_row[far_rows] = 1
        lines = np.count_nonzero(line_of_row)
        line_of_row[line_of_row > 0] = np.arange(1, lines + 1)
        values = np.zeros((lines + 1, len(by_input)))
        for column, (far_rows, scaled) in enumerate(by_input.values()):
            values[line_of_row[far_rows], column] = scaled
        return cls(tuple(by_input), values, line_of_row)

    def take(self, rows: NDArray[np.int64]) -> Self:
        return replace(self, _line_of_row=self._line_of_row[rows])

    def restore(self, at: int, clipped: NDArray[np.float64]) -> NDArray[np.float64]:
        """The input of that index, as it was before clipping."""
        if at not in self._inputs:
            return clipped
        far = self._values[self._line_of_row, self._inputs.index(at)]
        return np.where(far == 0, clipped, far)

    def digest(self) -> bytes:
        """Of these rows alone, whatever other rows their file has."""
        rows = np.flatnonzero(self._line_of_row)
        values = self._values[self._line_of_row[rows]]
        lines, columns = np.nonzero(values)
        cells = rows[lines], np.array(self._inputs)[columns], values[lines, columns]
        return hashlib.sha256(np.column_stack(cells).astype("<f8").tobytes()).digest()
