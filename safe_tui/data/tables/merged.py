"""Merged cells. Only the first cell of a range holds its value."""

from collections.abc import Iterable
from typing import NamedTuple


class Range(NamedTuple):
    top: int
    bottom: int  # its last line
    start: int
    stop: int  # past its last column


class Merges:
    """Follows the ranges down a sheet. A range costs nothing for the empty rows that it covers."""

    def __init__(self, ranges: Iterable[Range], width: int) -> None:
        self._ahead = sorted(ranges, reverse=True)
        self._width = width
        self._open: dict[int, tuple[Range, str]] = {}  # by column, with the range's value

    def split(self, line: int, texts: dict[int, str]) -> tuple[dict[int, str], dict[int, str]]:
        """The cells that a row shows of its own, and those to which a range gives its value.

        Lines must come in order. Some programs keep the old values under a range, unseen.
        """
        while self._ahead and self._ahead[-1].top <= line:
            cells = self._ahead.pop()
            if cells.bottom >= line:
                value = texts.get(cells.start, "") if cells.top == line else ""
                for at in range(cells.start, min(cells.stop, self._width)):
                    self._open[at] = cells, value
        self._open = {at: each for at, each in self._open.items() if each[0].bottom >= line}
        given = {
            at: value
            for at, (cells, value) in self._open.items()
            if (cells.top, cells.start) != (line, at)
        }
        own = {at: text for at, text in texts.items() if at < self._width and at not in given}
        return own, given

    def columns_of(self, at: int) -> slice:
        """The columns that the last row's cell spans."""
        return slice(at, self._open[at][0].stop if at in self._open else at + 1)
