"""What every engine gives to the runner, and the identity that the exact ones rest on.

Give each coalition of size k the weight u(k) = 1 / ((n - 1) * comb(n - 2, k - 1)), and call the
sum of u(|S|) * v(S) over the coalitions S that hold a site its *credit*. Shapley values are the
credits plus one constant, and the constant follows from their known sum. So an engine never
needs the empty or the full coalition, and may count losing coalitions in place of winning ones.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from safe_tui.valuation.limits import MAX_NARROW_SITES, Method
from safe_tui.valuation.metrics.metric import Metric, Number

Task = Callable[[int], NDArray[Any]]
Finished = Mapping[int, NDArray[Any]]  # by shard

_SHARD_SECONDS = 0.03
_MAX_SHARDS = 4096
_LIMB_BITS = 13  # 2^49 coalitions of this weight fit int64, and so does what is left of a credit


@dataclass(frozen=True)
class Solution:
    values: Sequence[Number]
    sampling_errors: Sequence[float] | None = None
    by_row: NDArray[np.float64] | None = None  # (rows, players): each row as a game of its own


class Job(ABC):
    """Shards depend on the game and the rules alone, never on the workers or the machine."""

    scorer: Metric
    task: Task  # from a shard's number to its result. It is sent to each worker.
    method: Method
    unit: Literal["coalitions", "rows", "pairs"]
    units: Sequence[int]  # in each shard
    seconds: Sequence[float]  # for each shard on one core, by a rough model
    memory: int  # the bytes of arrays that one worker needs
    pool_seconds = 1.0  # a shorter job does not repay starting processes, and runs in threads

    @abstractmethod
    def solution(self, finished: Finished) -> Solution: ...

    def partial(self, finished: Finished) -> Sequence[float] | None:
        """A view of the values from some of the shards, if those give one."""
        return None


def size_weights(n: int) -> tuple[list[int], int]:
    """u(0) to u(n) as whole numbers, and their common denominator."""
    scale = math.lcm(*range(1, n))
    return [0, *(scale // ((n - 1) * math.comb(n - 2, k - 1)) for k in range(1, n)), 0], scale


def weight_limbs(n: int) -> tuple[NDArray[np.int64], list[int]]:
    """`size_weights` as (limbs, sizes), so that credits fit int64, and the unit of each limb."""
    weights, unit = size_weights(n)[0], 1 << _LIMB_BITS
    if n <= MAX_NARROW_SITES:
        return np.array([weights]), [1]
    return np.array([[w % unit for w in weights], [w // unit for w in weights]]), [1, unit]


def shards_for(seconds: float) -> int:
    return max(1, min(_MAX_SHARDS, int(seconds / _SHARD_SECONDS)))


def values_of(credits: NDArray[Any], total: Number) -> list[Any]:
    """Add the constant to each site's credit. Fractions stay fractions."""
    values: list[Any] = (credits + (total - credits.sum()) / len(credits)).tolist()
    return values


def exact_values(scorer: Metric, credits: NDArray[Any]) -> list[Number]:
    """The values, from (parts, players) credits in `size_weights`, held as Python numbers."""
    scale = size_weights(len(scorer.players))[1]
    return values_of(np.array(scorer.part_weights, object) @ credits / scale, scorer.total)


def sum_in_halves(numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    """Sum over the first axis, the high and the low 32 bits apart, so that neither overflows."""
    return np.array([(numbers >> 32).sum(axis=0), (numbers & 0xFFFFFFFF).sum(axis=0)])


def join_halves(halves: NDArray[np.int64]) -> NDArray[np.object_]:
    return np.asarray((halves[0].astype(object) << 32) + halves[1].astype(object))
