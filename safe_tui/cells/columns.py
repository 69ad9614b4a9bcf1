"""A stretch of a table, by column. `arrow.py` holds the same for large files."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

Row = tuple[int, list[str]]  # the line that a row starts on, and its cells
Lines = Sequence[int] | NDArray[np.int64]


class Reads(NamedTuple):
    """Cells as numbers."""

    values: NDArray[np.float64]
    doubts: NDArray[np.uint8]  # the byte of the mark in a cell such as 1,234, else 0
    marks: Counter[str]  # how many of the other cells prove each decimal mark


class Cells(Protocol):
    def __getitem__(self, row: int) -> str: ...

    def distinct(self) -> tuple[list[str], NDArray[np.integer]]:
        """The spellings in the order in which they first appear, and each row's among them."""

    def plain_numbers(self, missing: Collection[str]) -> Reads | None:
        """A fast reading, or None if the cells have to be read one by one."""

    def keep(self, rows: NDArray[np.bool_]) -> Self: ...

    def equal(self, text: str) -> NDArray[np.bool_]:
        """Which cells are `text`, padding aside."""

    def texts(self) -> Sequence[str]: ...


class TextCells:
    def __init__(self, cells: Sequence[str]) -> None:
        self._cells = cells

    def __getitem__(self, row: int) -> str:
        return self._cells[row]

    def distinct(self) -> tuple[list[str], NDArray[np.integer]]:
        places = {cell: at for at, cell in enumerate(dict.fromkeys(self._cells))}
        return list(places), np.fromiter(map(places.__getitem__, self._cells), np.int32)

    def plain_numbers(self, missing: Collection[str]) -> Reads | None:
        return None

    def keep(self, rows: NDArray[np.bool_]) -> Self:
        return type(self)(list(compress(self._cells, rows.tolist())))

    def equal(self, text: str) -> NDArray[np.bool_]:
        return np.array([cell.strip() == text for cell in self._cells], dtype=bool)

    def texts(self) -> Sequence[str]:
        return self._cells


@dataclass(frozen=True, eq=False)
class Block:
    """Rows of one length."""

    lines: NDArray[np.int64]
    columns: Sequence[Cells]

    def keep(self, rows: NDArray[np.bool_]) -> "Block":
        if rows.all():
            return self
        return Block(self.lines[rows], [column.keep(rows) for column in self.columns])

    def rows(self) -> Iterator[Row]:
        rows = zip(*(column.texts() for column in self.columns), strict=True)
        return zip(self.lines.tolist(), map(list, rows), strict=True)

    def has_row(self, cells: Sequence[str]) -> bool:
        """Whether any row starts with `cells`."""
        alike = np.ones(self.lines.size, dtype=bool)
        for column, cell in zip(self.columns, cells, strict=False):
            alike &= column.equal(cell)
            if not alike.any():
                return False
        return True
