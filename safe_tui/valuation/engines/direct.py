"""Enumeration in plain NumPy, for a game that takes less time to solve than numba to load."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.valuation.engines import job
from safe_tui.valuation.scoring import Accuracy, Scorer

_MAX_SITES = 14
_MAX_SECONDS = 0.3


def is_small(scorer: Scorer) -> bool:
    n = len(scorer.players)
    return n <= _MAX_SITES and 2**n * scorer.seconds_per_coalition() <= _MAX_SECONDS


class Direct(job.Job):
    method = "enumerate"
    unit = "coalitions"

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        n = len(scorer.players)
        self.units = [2**n]
        self.seconds = [2**n * scorer.seconds_per_coalition()]
        self.memory = 6 * scorer.players.votes.nbytes
        self._members = job.members_of(np.arange(1, 2**n), n)
        weights, _ = job.size_weights(n)
        self._shares = self._members * np.array(weights)[self._members.sum(axis=1), None]

    def task(self) -> job.Task:
        return self._credits

    def _credits(self, shard: int) -> NDArray[Any]:
        """(rows, players) for the accuracies, and (parts, players) for the other metrics."""
        scorer = self.scorer
        if not isinstance(scorer, Accuracy):
            return np.asarray(scorer.parts(self._members).T @ self._shares)
        credits = np.zeros((scorer.players.n_rows, len(scorer.players)))
        for start in range(0, len(self._members), 64):
            right = scorer.predictions(self._members[start : start + 64]) == scorer.players.labels
            credits += right.T @ self._shares[start : start + 64].astype(np.float64)
        return credits.astype(np.int64)  # whole numbers, far below 2^53

    def solution(self, finished: job.Finished) -> job.Solution:
        scorer, credits = self.scorer, finished[0]
        if isinstance(scorer, Accuracy):
            return job.solution_by_row(scorer, credits)
        total = scorer.full() - scorer.empty
        return job.Solution(job.exact_values(credits.astype(object), scorer.part_weights, total))
