"""Engine `enumerate`: visit all 2^n coalitions. A shard fixes the high bits of the coalition."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.valuation.engines import job
from safe_tui.valuation.engines.tilers import Tiler, tiler_for
from safe_tui.valuation.scoring import Scorer

_TILE_BITS = 16
_LEAST_SHARD_BITS = 10  # fewer coalitions would not repay a tile's tables


class Enumerate(job.Job):
    method = "enumerate"
    unit = "coalitions"

    def __init__(self, scorer: Scorer) -> None:
        self.scorer, n = scorer, len(scorer.players)
        self._total = scorer.full() - scorer.empty
        tiler = tiler_for(scorer)
        seconds = 2**n * tiler.seconds
        fixed = min(int(math.log2(job.shards_for(seconds))), max(0, n - _LEAST_SHARD_BITS))
        # Small coalitions first: they weigh most, so that the values take shape early.
        prefixes = sorted((high << (n - fixed) for high in range(2**fixed)), key=int.bit_count)
        self._shards = _Shards(tiler, n, n - fixed, prefixes, len(scorer.part_weights))
        self.units = [2 ** (n - fixed)] * len(prefixes)
        self.seconds = [seconds / len(prefixes)] * len(prefixes)
        self.memory = tiler.memory + (8 << _TILE_BITS) * (n + 4 * scorer.players.n_classes)

    def task(self) -> job.Task:
        return self._shards

    def solution(self, finished: job.Finished) -> job.Solution:
        # In the order of the shards, so that float sums do not depend on who finished first.
        totals = sum(finished[shard].astype(object) for shard in sorted(finished))
        weights = np.array(job.size_weights(len(self.scorer.players))[0], object)
        return job.Solution(
            job.exact_values(np.dot(totals, weights), self.scorer.part_weights, self._total)
        )

    def partial(self, finished: job.Finished) -> Sequence[float] | None:
        """The values from the coalition sizes that have been visited in full."""
        n, prefixes = len(self.scorer.players), self._shards.prefixes
        waiting = (p.bit_count() for shard, p in enumerate(prefixes) if shard not in finished)
        sizes = next(waiting, n)
        if sizes < 2:
            return None
        weights, scale = job.size_weights(n)
        totals = sum(result[:, :, :sizes].astype(np.float64) for result in finished.values())
        by_part = (totals * (np.array(weights[:sizes]) / scale)).sum(axis=2)
        part_weights = np.array(self.scorer.part_weights, np.float64)
        return job.rough_values((by_part * part_weights[:, None]).sum(axis=0), float(self._total))


@dataclass(frozen=True)
class _Shards:
    tiler: Tiler
    n: int
    bits: int
    prefixes: list[int]
    parts: int

    def __call__(self, shard: int) -> NDArray[Any]:
        """(parts, players, sizes): the summed scores of the coalitions that hold each player."""
        from safe_tui.valuation.kernels.tiles import fold

        bits, first = min(self.bits, _TILE_BITS), self.prefixes[shard]
        totals = None
        for prefix in range(first, first + 2**self.bits, 2**bits):
            scores = self.tiler.scores(prefix, bits)
            if totals is None:
                kind = np.float64 if scores.dtype.kind == "f" else np.int64
                totals = np.zeros((self.parts, self.n, self.n + 1), kind)
            for part in range(self.parts):
                fold(scores[part], prefix, bits, totals[part])
        assert totals is not None
        return totals
