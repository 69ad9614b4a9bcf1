"""What all metrics share."""

from abc import ABC, abstractmethod
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from safe_tui.valuation.players import Players

Number: TypeAlias = Fraction | float
Members = NDArray[np.bool_]  # (coalitions, players): who is in each

_BATCH_CELLS = 2**16  # stays in the L2 cache
_LEAST_BATCH = 16  # with fewer coalitions, the matrix product only waits for memory


class Scorer(ABC):
    """A metric is a weighted sum of parts, which are whole numbers where it is rational."""

    part_weights: tuple[Number, ...] = (1.0,)
    empty: Number = Fraction(0)  # the worth of the empty coalition

    def __init__(self, players: Players) -> None:
        self.players = players

    @abstractmethod
    def parts(self, members: Members) -> NDArray[Any]:
        """(coalitions, parts), for coalitions that are not empty."""

    @abstractmethod
    def prevalence(self) -> Number:
        """The score of a head that gives every row the test set's class shares."""

    @abstractmethod
    def seconds_per_coalition(self) -> float:
        """A rough cost of `parts`."""

    def scores(self, members: Members) -> NDArray[np.float64]:
        scores = np.full(len(members), float(self.empty))
        occupied = members.any(axis=1)
        if occupied.any():
            weights = np.array(self.part_weights, dtype=np.float64)
            scores[occupied] = (self.parts(members[occupied]) * weights).sum(axis=1)
        return scores

    def full(self) -> Number:
        """The score of the full ensemble, with no rounding where the metric is rational."""
        parts = self.parts(np.ones((1, len(self.players)), bool))[0].astype(object)
        return cast(Number, np.array(self.part_weights, object) @ parts)


class SumScorer(Scorer):
    """A metric that looks at each coalition's summed votes, a batch of coalitions at a time."""

    cell_seconds: float  # the rough cost of `_parts` for one sum

    @abstractmethod
    def _needed_votes(self) -> NDArray[np.int32]:
        """(players, classes, rows): the votes that a coalition's score can depend on."""

    @abstractmethod
    def _parts(self, members: Members) -> NDArray[Any]: ...

    def parts(self, members: Members) -> NDArray[Any]:
        step = max(_LEAST_BATCH, _BATCH_CELLS // max(self.players.n_rows, self._votes[0].size))
        batches = range(0, len(members), step)
        return np.concatenate([self._parts(members[start : start + step]) for start in batches])

    def seconds_per_coalition(self) -> float:
        cells = self._votes[0].size * (self.cell_seconds + 6e-11 * len(self.players))
        return float(1e-9 * self.players.n_rows + cells)

    def __getstate__(self) -> dict[str, Any]:
        """A worker is sent the votes once, and widens them itself."""
        return {name: item for name, item in vars(self).items() if name != "_votes"}

    @cached_property
    def _votes(self) -> NDArray[np.float64]:
        # These whole numbers and their sums are exact in float64, which is what BLAS takes.
        return self._needed_votes().astype(np.float64, order="C")

    def _sums(self, members: Members) -> NDArray[np.float64]:
        """(coalitions, classes, rows), of the needed votes."""
        sums = members.astype(np.float64) @ self._votes.reshape(len(self.players), -1)
        return sums.reshape(len(members), *self._votes.shape[1:])
