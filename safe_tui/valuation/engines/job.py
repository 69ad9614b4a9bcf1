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

from safe_tui.valuation.names import Method
from safe_tui.valuation.scoring import Accuracy, Number

Task = Callable[[int], NDArray[Any]]
Finished = Mapping[int, NDArray[Any]]  # by shard

_SHARD_SECONDS = 0.03
_MAX_SHARDS = 4096


@dataclass(frozen=True)
class Solution:
    values: Sequence[Number]
    sampling_errors: Sequence[float] | None = None
    by_row: NDArray[np.float64] | None = None  # (rows, players): each row as a game of its own


class Job(ABC):
    """Shards depend on the game and the rules alone, never on the workers or the machine."""

    method: Method
    unit: Literal["coalitions", "rows", "pairs"]
    units: Sequence[int]  # in each shard
    seconds: Sequence[float]  # for each shard on one core, by a rough model
    memory: int  # the bytes of arrays that one worker needs
    pool_seconds = 1.0  # a shorter job does not repay starting processes, and runs in threads

    @abstractmethod
    def task(self) -> Task:
        """A function from a shard's number to its result, which can be sent to a worker."""

    @abstractmethod
    def solution(self, finished: Finished) -> Solution: ...

    def partial(self, finished: Finished) -> Sequence[float] | None:
        """A view of the values from some of the shards, if those give one."""
        return None


def size_weights(n: int) -> tuple[list[int], int]:
    """u(0) to u(n) as whole numbers, and their common denominator."""
    scale = math.lcm(*range(1, n))
    return [0, *(scale // ((n - 1) * math.comb(n - 2, k - 1)) for k in range(1, n)), 0], scale


def shards_for(seconds: float) -> int:
    return max(1, min(_MAX_SHARDS, int(seconds / _SHARD_SECONDS)))


def exact_values(
    credits: NDArray[Any], part_weights: Sequence[Number], total: Number
) -> list[Number]:
    """The values, from (parts, players) credits in `size_weights`, held as Python numbers."""
    n = credits.shape[1]
    weighted = np.array(part_weights, dtype=object) @ credits / size_weights(n)[1]
    values: list[Number] = (weighted + (total - weighted.sum()) / n).tolist()
    return values


def rough_values(credits: NDArray[np.float64], total: float) -> list[float]:
    values: list[float] = (credits + (total - credits.sum()) / len(credits)).tolist()
    return values


def solution_by_row(scorer: Accuracy, credits: NDArray[np.int64]) -> Solution:
    """From (rows, players) credits in `size_weights`."""
    players, parts = scorer.players, range(len(scorer.part_weights))
    by_part = [join_halves(sum_in_halves(credits[scorer.part_of_row == part])) for part in parts]
    scaled = credits / float(size_weights(len(players))[1])
    shifts = ((players.predictions() == players.labels) - scaled.sum(axis=1)) / len(players)
    values = exact_values(np.array(by_part), scorer.part_weights, scorer.full())
    return Solution(values, by_row=scaled + shifts[:, None])


def sum_in_halves(numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    """Sum over the first axis, the high and the low 32 bits apart, so that neither overflows."""
    return np.array([(numbers >> 32).sum(axis=0), (numbers & 0xFFFFFFFF).sum(axis=0)])


def join_halves(halves: NDArray[np.int64]) -> NDArray[np.object_]:
    return np.asarray((halves[0].astype(object) << 32) + halves[1].astype(object))


def members_of(coalitions: NDArray[np.int64], n: int) -> NDArray[np.bool_]:
    """Bit i of a coalition stands for player i."""
    return np.asarray((coalitions[:, None] >> np.arange(n)) & 1, dtype=bool)
