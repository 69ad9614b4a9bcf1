"""Engine `count`: each row, or each pair of rows for AUROC, is a voting game of its own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.valuation.engines import job
from safe_tui.valuation.engines.contests import Contests, find_contests
from safe_tui.valuation.scoring import Accuracy, Auroc

_PAIRS_AT_ONCE = 2**14
_PAIRS_TO_ESTIMATE = 2_000


class CountRows(job.Job):
    method = "count"
    unit = "rows"
    pool_seconds = 2.0  # each process has the largest kernels to load

    def __init__(self, scorer: Accuracy) -> None:
        self.scorer, players = scorer, scorer.players
        self._right = players.predictions() == players.labels
        contests, _ = find_contests(players.votes, players.labels)
        costs = _seconds_by_row(contests)
        # Dealing rows out in turn makes the shards alike, so that progress is steady.
        shards = min(job.shards_for(costs.sum()), max(1, len(costs)))
        order = np.argsort(-costs, kind="stable")
        hands = [np.sort(order[shard::shards]) for shard in range(shards)]
        self._shards = _RowShards([contests.take(hand) for hand in hands])
        self.seconds = [float(costs[hand].sum()) + 1e-6 for hand in hands]
        settled = np.diff(np.linspace(0, players.n_rows - len(costs), shards + 1, dtype=int))
        self.units = (settled + [len(hand) for hand in hands]).tolist()
        lists = 3 if contests.rivals.max(initial=1) == 1 else 12
        self.memory = lists * _list_bytes(len(players)) + 2 * contests.margins.nbytes

    def task(self) -> job.Task:
        return self._shards

    def solution(self, finished: job.Finished) -> job.Solution:
        scorer = self.scorer
        credits = np.zeros((scorer.players.n_rows, len(scorer.players)), np.int64)
        for shard, result in finished.items():
            credits[self._shards.contests[shard].rows] = result
        return job.solution_by_row(scorer, credits)

    def partial(self, finished: job.Finished) -> Sequence[float]:
        """The rows that are still to do are split evenly."""
        weights, n = self.scorer.row_weights(), len(self.scorer.players)
        rows = [self._shards.contests[shard].rows for shard in finished]
        credits = sum(
            (weights[chosen, None] * result).sum(axis=0)
            for chosen, result in zip(rows, finished.values(), strict=True)
        )
        scaled = np.asarray(credits) / job.size_weights(n)[1]
        return job.rough_values(scaled, weights[self._right].sum())


@dataclass(frozen=True)
class _RowShards:
    contests: list[Contests]

    def __call__(self, shard: int) -> NDArray[np.int64]:
        contests = self.contests[shard]
        simple = int((contests.rivals == 1).sum())  # these come first
        credits = [_credit_votes(contests.margins[:simple], contests.thresholds[:simple])]
        if simple < len(contests.rows):
            from safe_tui.valuation.kernels.dominance import credit_contests

            weights = np.array(job.size_weights(contests.margins.shape[1])[0])
            starts = contests.starts[simple:]
            credits.append(credit_contests(contests.margins, contests.thresholds, starts, weights))
        return np.concatenate(credits)


class CountPairs(job.Job):
    """A pair of a positive and a negative row scores once for a lead, and once for no deficit."""

    method = "count"
    unit = "pairs"

    def __init__(self, scorer: Auroc) -> None:
        self.scorer, players = scorer, scorer.players
        self._total = scorer.full() - scorer.empty
        self._shards = _PairShards([], [], [])
        self.units: list[int] = []
        self.seconds: list[float] = []
        for part, label in enumerate(scorer.classes):
            votes, positive = players.votes[:, :, label].T, players.labels == label
            self._shards.positives.append(np.ascontiguousarray(votes[positive]))
            self._shards.negatives.append(np.ascontiguousarray(votes[~positive]))
            pairs = int(positive.sum()) * int((~positive).sum())
            sample = np.linspace(0, pairs - 1, min(pairs, _PAIRS_TO_ESTIMATE), dtype=int)
            margins = self._shards.margins(part, sample)
            each = 2 * _list_seconds(_contested(margins, 1)).sum() / len(sample) + 1e-7
            shards = min(pairs, max(1, job.shards_for(each * pairs) // len(scorer.classes)))
            for start, stop in pairwise(pairs * k // shards for k in range(shards + 1)):
                self._shards.spans.append((part, start, stop))
                self.units.append(stop - start)
                self.seconds.append(float(each * (stop - start)))
        self.memory = 3 * _list_bytes(len(players)) + 2 * players.votes.nbytes

    def task(self) -> job.Task:
        return self._shards

    def solution(self, finished: job.Finished) -> job.Solution:
        n = len(self.scorer.players)
        credits = np.zeros((len(self.scorer.part_weights), n), object)
        for shard, halves in finished.items():
            credits[self._shards.spans[shard][0]] += job.join_halves(halves)
        return job.Solution(job.exact_values(credits, self.scorer.part_weights, self._total))

    def partial(self, finished: job.Finished) -> Sequence[float]:
        return [float(number) for number in self.solution(finished).values]


@dataclass(frozen=True)
class _PairShards:
    positives: list[NDArray[np.int32]]  # by part: (rows, players)
    negatives: list[NDArray[np.int32]]
    spans: list[tuple[int, int, int]]  # by shard: the part, and a range of its pairs

    def margins(self, part: int, pairs: NDArray[Any]) -> NDArray[np.int32]:
        positive, negative = np.divmod(pairs, len(self.negatives[part]))
        return np.asarray(self.positives[part][positive] - self.negatives[part][negative])

    def __call__(self, shard: int) -> NDArray[np.int64]:
        part, start, stop = self.spans[shard]
        halves = np.zeros((2, self.positives[part].shape[1]), np.int64)
        for first in range(start, stop, _PAIRS_AT_ONCE):
            margins = self.margins(part, np.arange(first, min(first + _PAIRS_AT_ONCE, stop)))
            for threshold in (0, 1):
                games = _contested(margins, threshold)
                thresholds = np.full(len(games), threshold, np.int32)
                halves += job.sum_in_halves(_credit_votes(games, thresholds))
        return halves


def _contested(margins: NDArray[np.int32], threshold: int) -> NDArray[np.int32]:
    return np.asarray(
        margins[(margins.min(axis=1) < threshold) & (margins.max(axis=1) >= threshold)]
    )


def _credit_votes(margins: NDArray[np.int32], thresholds: NDArray[np.int32]) -> NDArray[np.int64]:
    if not len(margins):
        return np.zeros(margins.shape, np.int64)
    from safe_tui.valuation.kernels.voting import credit_votes

    return credit_votes(margins, thresholds, np.array(job.size_weights(margins.shape[1])[0]))


def _list_bytes(n: int) -> int:
    return 8 << math.ceil(n / 2)


def _list_seconds(margins: NDArray[np.int32]) -> NDArray[np.float64]:
    """The cost of listing and sweeping each row, taking subset sums as normally distributed."""
    wide = margins.astype(np.float64)
    reach = abs(wide).sum(axis=1) / 4 - abs(wide.sum(axis=1)) / 2
    spread = np.sqrt((wide * wide).sum(axis=1) / 8) + 1
    listed = 1 / (1 + np.exp(-1.7 * reach / spread))
    return np.asarray(2e-6 + 2.5e-8 * listed * 2 ** (margins.shape[1] / 2))


def _seconds_by_row(contests: Contests) -> NDArray[np.float64]:
    # Each further condition multiplies the work, until bit sets bound it.
    n = contests.margins.shape[1]
    factors = 1 + np.minimum(contests.ranks, 8) ** 1.5 * 2 ** ((n - 22) / 4)
    row_of_rival = np.repeat(np.arange(len(contests.rows)), contests.rivals)
    return np.bincount(row_of_rival, _list_seconds(contests.margins) * factors).astype(np.float64)
