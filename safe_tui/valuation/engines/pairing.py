"""Which pairs of a case and a control are compared: all of them, or each row with its partners."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Rows = NDArray[np.int64]

_BLOCK_CELLS = 2**18


@dataclass(frozen=True)
class Pairing:
    """The commoner side sits in a ring, and the rarer side is spread evenly around it.

    Each rare row meets the `width` common rows that follow its place. So the common rows are used
    equally often, to within one, and neighbours share most of their partners.
    """

    rare: Rows
    common: Rows
    width: int
    sign: int  # 1 if the rare rows are the cases, and -1 if they are the controls

    @classmethod
    def of(cls, is_case: NDArray[np.bool_], partners: int | None, seed: int) -> Self:
        """Both sides must have a row. Partners are added until every common row has one."""
        order = _shuffled(len(is_case), seed)
        cases, controls = order[is_case[order]], order[~is_case[order]]
        sign = 1 if len(cases) <= len(controls) else -1
        rare, common = (cases, controls)[::sign]
        return cls(rare, common, _width(rare, common, partners), sign)

    def __len__(self) -> int:
        return self.slots

    @property
    def slots(self) -> int:
        """The meetings of two rows. Each is a pair, unless the rows cannot be compared."""
        return len(self.rare) * self.width

    @property
    def is_complete(self) -> bool:
        return self.width == len(self.common)

    def pairs(self, places: Rows, turns: Rows) -> tuple[Rows, Rows]:
        """The cases and the controls, where the rare rows at `places` meet these of their turns."""
        partners = self.common[(self._starts(places) + turns) % len(self.common)]
        rare = np.broadcast_to(self.rare[places], partners.shape)
        cases, controls = (rare.ravel(), partners.ravel())[:: self.sign]
        return cases, controls

    def blocks(self) -> Iterator[tuple[Rows, Rows]]:
        """All the cases and their controls, a few at a time."""
        for places in self._runs(_BLOCK_CELLS):
            yield self.pairs(places[:, None], np.arange(self.width))

    def leads(self, scores: NDArray[Any]) -> NDArray[np.int64]:
        """For each line of (lines, rows) scores: the pairs in right order, less those in wrong."""
        windows, leads = self._windows(scores), [0] * len(scores)
        for places in self._runs(_BLOCK_CELLS):
            starts, rows = self._starts(places), self.rare[places, None]
            for line, (own, theirs) in enumerate(zip(scores, windows, strict=True)):
                met, ours = theirs[starts], own[rows]
                leads[line] += int(np.count_nonzero(ours > met) - np.count_nonzero(ours < met))
        return self.sign * np.array(leads, np.int64)

    def _windows(self, by_row: NDArray[Any]) -> NDArray[Any]:
        """(..., starts, turns), from (..., rows)."""
        ring = by_row[..., np.concatenate([self.common, self.common[: self.width]])]
        return sliding_window_view(ring, self.width, axis=-1)

    def _starts(self, places: Rows) -> Rows:
        return places * len(self.common) // len(self.rare)

    def _runs(self, cells: int) -> Iterator[Rows]:
        step = max(1, cells // self.width)
        for first in range(0, len(self.rare), step):
            yield np.arange(first, min(first + step, len(self.rare)))


@dataclass(frozen=True)
class TimedPairing(Pairing):
    """The events are the cases, all rows sit in the ring, and a control must outlast its case.

    So every comparable pair has the same chance to be drawn, whenever its event fell.
    """

    outlasted: NDArray[np.int64]
    """For each row, the number of times of events that it came through."""

    @classmethod
    def over(
        cls, is_event: NDArray[np.bool_], times: NDArray[Any], partners: int | None, seed: int
    ) -> Self:
        """There must be an event. A row that is censored at the time of an event outlasts it."""
        moments, order = np.unique(times[is_event]), _shuffled(len(times), seed)
        outlasted = np.searchsorted(moments, times, side="right") - is_event
        # An order of their own, or each event would sit near itself in the ring.
        events = np.flatnonzero(is_event)[_shuffled(int(is_event.sum()), seed + 1)]
        return cls(events, order, _width(events, order, partners), 1, outlasted)

    def __len__(self) -> int:
        return self._size

    @cached_property
    def _size(self) -> int:
        if not self.is_complete:
            return sum(int(comparable.sum()) for _, comparable in self._comparable())
        no_later = np.bincount(self.outlasted).cumsum()[self.outlasted[self.rare]]
        return int((len(self.common) - no_later).sum())

    def pairs(self, places: Rows, turns: Rows) -> tuple[Rows, Rows]:
        cases, controls = super().pairs(places, turns)
        comparable = self.outlasted[controls] > self.outlasted[cases]
        return cases[comparable], controls[comparable]

    def leads(self, scores: NDArray[Any]) -> NDArray[np.int64]:
        windows, leads = self._windows(scores), [0] * len(scores)
        for places, comparable in self._comparable():
            starts, rows = self._starts(places), self.rare[places, None]
            for line, (own, theirs) in enumerate(zip(scores, windows, strict=True)):
                met, ours = theirs[starts], own[rows]
                right, wrong = (ours > met) & comparable, (ours < met) & comparable
                leads[line] += int(np.count_nonzero(right) - np.count_nonzero(wrong))
        return np.array(leads, np.int64)

    def _comparable(self) -> Iterator[tuple[Rows, NDArray[np.bool_]]]:
        """Runs of places, each with (places, turns): whether the two rows are a pair."""
        windows = self._windows(self.outlasted)
        for places in self._runs(_BLOCK_CELLS):
            yield places, windows[self._starts(places)] > self.outlasted[self.rare[places, None]]


def _shuffled(count: int, seed: int) -> Rows:
    # NumPy may change how it shuffles between versions; its plain stream of floats stays.
    return np.random.Generator(np.random.PCG64(seed)).random(count).argsort(kind="stable")


def _width(rare: Rows, common: Rows, partners: int | None) -> int:
    return min(len(common), max(partners or len(common), -(-len(common) // len(rare))))
