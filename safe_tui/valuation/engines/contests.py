"""Finds the rows that depend on the coalition, and the rival classes that matter in each."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from safe_tui.valuation.kernels import LANES
from safe_tui.valuation.metrics.metric import Tiler

_BLOCK_CELLS = 2**21
_IMPLYING_RIVALS = 16  # weaker ones seldom imply another, and each costs a pass over all


@dataclass(frozen=True)
class Contests:
    """A coalition wins a row when its summed margins reach each of the row's thresholds."""

    rows: NDArray[np.int64]
    starts: NDArray[np.int64]  # row k's rivals are starts[k] to starts[k + 1], strongest first
    margins: NDArray[np.int32]  # (rivals, players)
    thresholds: NDArray[np.int32]  # 1 against a class that would win a tie, else 0

    @property
    def rivals(self) -> NDArray[np.int64]:
        return np.diff(self.starts)

    @property
    def ranks(self) -> NDArray[np.int64]:
        """Each rival's place within its row."""
        return _ranks(self.rivals)

    def take(self, chosen: NDArray[np.int64]) -> Self:
        counts = self.starts[chosen + 1] - self.starts[chosen]
        lines = np.repeat(self.starts[chosen], counts) + _ranks(counts)
        return type(self)(
            self.rows[chosen], _starts(counts), self.margins[lines], self.thresholds[lines]
        )


def find_contests(
    votes: NDArray[np.int32], labels: NDArray[np.int64]
) -> tuple[Contests, NDArray[np.bool_]]:
    """The contested rows, fewest rivals first, and which rows every coalition wins."""
    step = max(1, _BLOCK_CELLS // votes[:, 0].size)
    blocks = [
        _contest_block(votes[:, start : start + step], labels[start : start + step])
        for start in range(0, len(labels), step)
    ]
    counts, sure, margins, thresholds = map(np.concatenate, zip(*blocks, strict=True))
    rows = np.flatnonzero(counts)
    contests = Contests(rows, _starts(counts[rows]), margins, thresholds)
    return contests.take(np.argsort(counts[rows], kind="stable")), sure


def _contest_block(
    votes: NDArray[np.int32], labels: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.bool_], NDArray[np.int32], NDArray[np.int32]]:
    every_margin = votes[:, np.arange(len(labels)), labels, None] - votes
    ties_lose = (np.arange(votes.shape[2]) < labels[:, None]).astype(np.int32)
    threatens = every_margin.min(axis=0) < ties_lose
    hopeless = (every_margin.max(axis=0) < ties_lose).any(axis=1)
    rows, classes = np.nonzero(threatens & ~hopeless[:, None])
    margins, thresholds = every_margin[:, rows, classes].T, ties_lose[rows, classes]
    order = np.lexsort((-thresholds, margins.sum(axis=1), rows))
    rows, margins, thresholds = rows[order], margins[order], thresholds[order]

    # Whoever beats a rival also beats one against which each site's margin is at least as large.
    ranks = _ranks(np.bincount(rows))
    needed = np.ones(len(rows), bool)
    for rank in range(_IMPLYING_RIVALS):
        weaker = np.flatnonzero(needed & (ranks > rank))
        stronger = weaker - ranks[weaker] + rank
        lead = (margins[weaker] - margins[stronger]).min(axis=1)
        needed[weaker] = lead < np.maximum(0, thresholds[weaker] - thresholds[stronger])
    counts = np.bincount(rows[needed], minlength=len(labels))
    return counts, ~threatens.any(axis=1), margins[needed], thresholds[needed]


def wins_tiler(parts: list[Contests]) -> Tiler:
    """Scores the rows that a coalition wins, in each of several sets of contests."""
    seconds = sum(2e-9 + 5e-11 * len(part.margins) for part in parts)
    return Tiler(partial(_count_wins, parts), seconds, 2 * sum(p.margins.nbytes for p in parts))


def _count_wins(parts: list[Contests], prefix: int, bits: int) -> NDArray[np.int32]:
    from safe_tui.valuation.kernels.tiles import count_wins

    wins = np.zeros((len(parts), max(2**bits, LANES)), np.int32)  # the kernel fills whole vectors
    for part, counts in zip(parts, wins, strict=True):
        count_wins(part.margins, part.thresholds, part.starts, prefix, bits, counts)
    return wins


def _starts(counts: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def _ranks(counts: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.arange(counts.sum()) - np.repeat(_starts(counts)[:-1], counts)
