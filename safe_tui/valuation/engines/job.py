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
from fractions import Fraction
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from safe_tui.valuation.names import Method
from safe_tui.valuation.scoring import Number

Task = Callable[[int], NDArray[Any]]
Finished = Mapping[int, NDArray[Any]]  # by shard

SHARD_SECONDS = 0.03
MAX_SHARDS = 4096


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


def values_from_credits(credits: Sequence[Number], total: Number) -> list[Number]:
    shift = (total - sum(credits)) / Fraction(len(credits))
    return [credit + shift for credit in credits]


def weigh_parts(
    credits: NDArray[Any], part_weights: Sequence[Number], denominator: int
) -> list[Number]:
    """Turn (parts, players) numerators, as Python numbers, into each player's credit."""
    weighted: list[Number] = (np.array(part_weights, dtype=object) @ credits / denominator).tolist()
    return weighted


def row_values(credits: NDArray[Any], right: NDArray[np.bool_]) -> NDArray[np.float64]:
    """From (rows, players) scaled credits, and whether the full ensemble gets each row right."""
    n = credits.shape[1]
    scaled = credits / float(size_weights(n)[1])
    return np.asarray(scaled + ((right - scaled.sum(axis=1)) / n)[:, None])


def members_of(coalitions: NDArray[np.int64], n: int) -> NDArray[np.bool_]:
    """Bit i of a coalition stands for player i."""
    return np.asarray((coalitions[:, None] >> np.arange(n)) & 1, dtype=bool)
