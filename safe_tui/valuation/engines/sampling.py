"""Engines `stratified` and `tmc`. Each shard is an independent estimate of all the values."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from safe_tui.valuation.engines import job
from safe_tui.valuation.metrics.metric import Metric
from safe_tui.valuation.results import Sampling

_TMC_TOLERANCE = 0.01  # of the full ensemble's gain over the empty coalition
_COALITIONS_AT_ONCE = 2**14
# Student's t at 97.5%, for the numbers of shards that are used.
_T_BY_SHARDS = {4: 3.182, 8: 2.365, 16: 2.131, 32: 2.040, 64: 1.998, 256: 1.969, 1024: 1.962}


class Sampler(job.Job):
    unit = "coalitions"

    def __init__(self, scorer: Metric, sampling: Sampling) -> None:
        self.scorer, self._seed = scorer, sampling.seed
        self._full = float(scorer.full())
        self._total = self._full - float(scorer.empty)
        most = sampling.samples // max(16 * len(scorer.players), 256)
        shards = max((count for count in _T_BY_SHARDS if count <= most), default=4)
        self.units = [sampling.samples // shards] * shards
        self.seconds = [self.units[0] * scorer.seconds_per_coalition()] * shards
        self.memory = 4 * scorer.players.votes.nbytes + 10**8

    def _random(self, shard: int) -> np.random.Generator:
        return np.random.Generator(np.random.PCG64([self._seed, shard]))

    def solution(self, finished: job.Finished) -> job.Solution:
        estimates = np.array([finished[shard] for shard in sorted(finished)])
        spread = estimates.std(axis=0, ddof=1) / math.sqrt(len(estimates))
        errors = _T_BY_SHARDS[len(estimates)] * spread
        return job.Solution(estimates.mean(axis=0).tolist(), sampling_errors=errors.tolist())

    def partial(self, finished: job.Finished) -> Sequence[float]:
        means: list[float] = np.mean(list(finished.values()), axis=0).tolist()
        return means


class Stratified(Sampler):
    """Within each size, compare the coalitions that hold a site with those that do not.

    Every coalition informs every site, the jump at the empty coalition adds no noise, and the
    values sum to the total exactly.
    """

    method = "stratified"

    def __init__(self, scorer: Metric, sampling: Sampling) -> None:
        super().__init__(scorer, sampling)
        n = len(scorer.players)
        # The sizes 1 and n - 1 weigh most and have n coalitions each, so they are not sampled.
        self._known = np.full(n, self._total / n)
        for size in {1, n - 1} - {0, n}:
            scores = scorer.scores(np.eye(n, dtype=bool) ^ (size > 1))
            self._known += (scores - scores.mean()) / (n - 1) * (-1 if size > 1 else 1)

    def task(self, shard: int) -> NDArray[np.float64]:
        n, values, random = len(self.scorer.players), self._known.copy(), self._random(shard)
        sizes = np.arange(2, n - 1)
        need = 1 / (sizes * np.sqrt(n - sizes))  # small coalitions vary most
        for size, part in zip(sizes.tolist(), need / need.sum(), strict=True):
            draws = max(2, round(part * self.units[0]))
            batches = math.ceil(draws / _COALITIONS_AT_ONCE)
            for _ in range(batches):
                members = _orders(random, draws // batches, n) < size
                scores = self.scorer.scores(members)
                covariance = (scores - scores.mean()) @ members / (len(scores) - 1)
                values += covariance * n / (size * (n - size)) / batches
        return values


class TruncatedMonteCarlo(Sampler):
    """The paper's baseline: random joining orders, each cut short once it nears the full score."""

    method = "tmc"

    def task(self, shard: int) -> NDArray[np.float64]:
        n, random = len(self.scorer.players), self._random(shard)
        gains, walked, budget = np.zeros(n), 0, self.units[0]
        while budget > 0:
            orders = _orders(random, min(max(1, budget // n), _COALITIONS_AT_ONCE), n)
            walked += len(orders)
            members = np.zeros(orders.shape, bool)
            before = np.full(len(orders), float(self.scorer.empty))
            for step in range(n):
                members[np.arange(len(orders)), orders[:, step]] = True
                scores = self.scorer.scores(members)
                gains += np.bincount(orders[:, step], scores - before, n)
                budget -= len(orders)
                going = abs(scores - self._full) > _TMC_TOLERANCE * abs(self._total)
                orders, members, before = orders[going], members[going], scores[going]
                if not len(orders):
                    break
        return gains / walked


def _orders(random: np.random.Generator, count: int, n: int) -> NDArray[np.int64]:
    # NumPy may change how it shuffles between versions; its plain stream of floats stays.
    return random.random((count, n)).argsort(axis=1, kind="stable")
