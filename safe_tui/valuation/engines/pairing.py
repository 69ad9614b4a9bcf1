"""Which pairs of a case and a control are compared: all of them, or each row with its partners."""

from collections.abc import Iterator
from dataclasses import dataclass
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
        # NumPy may change how it shuffles between versions; its plain stream of floats stays.
        draws = np.random.Generator(np.random.PCG64(seed)).random(len(is_case))
        order = draws.argsort(kind="stable")
        cases, controls = order[is_case[order]], order[~is_case[order]]
        sign = 1 if len(cases) <= len(controls) else -1
        rare, common = (cases, controls)[::sign]
        width = max(partners or len(common), -(-len(common) // len(rare)))
        return cls(rare, common, min(width, len(common)), sign)

    def __len__(self) -> int:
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
        ring = scores[:, np.concatenate([self.common, self.common[: self.width]])]
        windows, leads = sliding_window_view(ring, self.width, axis=1), [0] * len(scores)
        for places in self._runs(_BLOCK_CELLS):
            starts, rows = self._starts(places), self.rare[places, None]
            for line, (own, theirs) in enumerate(zip(scores, windows, strict=True)):
                met, ours = theirs[starts], own[rows]
                leads[line] += int(np.count_nonzero(ours > met) - np.count_nonzero(ours < met))
        return self.sign * np.array(leads, np.int64)

    def _starts(self, places: Rows) -> Rows:
        return places * len(self.common) // len(self.rare)

    def _runs(self, cells: int) -> Iterator[Rows]:
        step = max(1, cells // self.width)
        for first in range(0, len(self.rare), step):
            yield np.arange(first, min(first + step, len(self.rare)))
