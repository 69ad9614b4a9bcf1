"""What a kind of regression declares: its likelihood, and its words."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from safe_tui.regression.terms import Floats, Rows
from safe_tui.study.schema import TableSchema

_BLOCK_ROWS = 2**14


class Derivatives(NamedTuple):
    """Of the log-likelihood, by the coefficients of one equation after another."""

    gradient: Floats
    information: Floats
    """Minus the Hessian."""


class Need(NamedTuple):
    """Patients who must not be rare among those of all sites."""

    is_met: Callable[[NDArray[Any]], NDArray[np.bool_]]
    """By each row's target."""
    who: str
    remedy: str


class Family(ABC):
    """Coefficients are (equations, columns), and all that is computed adds up over the sites."""

    is_ratio: ClassVar[bool] = True
    """Whether a paper reports the exponential of a coefficient."""
    has_intercept: ClassVar[bool] = True
    has_dispersion: ClassVar[bool] = False
    """Whether the residuals' variance is estimated too. Then intervals are Student's."""
    corrects_sandwich: ClassVar[bool] = True
    """Whether robust errors take the usual factor for few clusters."""
    measure: ClassVar[str]

    def __init__(self, schema: TableSchema) -> None:
        self.schema = schema

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    @abstractmethod
    def reading(self) -> str:
        """How to read its table, in whole sentences."""

    @property
    def equations(self) -> tuple[str | None, ...]:
        """The class that each is for, where there are several."""
        return (None,)

    @property
    def unit(self) -> tuple[float, float]:
        """The centre and the scale of the linear predictor, in the outcome's own units."""
        return 0.0, 1.0

    @property
    def needs(self) -> list[Need]:
        return []

    @abstractmethod
    def likelihood(self, matrix: Floats, targets: NDArray[Any], coefficients: Floats) -> float:
        """Its logarithm."""

    @abstractmethod
    def derivatives(
        self, matrix: Floats, targets: NDArray[Any], coefficients: Floats
    ) -> Derivatives: ...

    @abstractmethod
    def scores(self, matrix: Floats, targets: NDArray[Any], coefficients: Floats) -> Floats:
        """Each row's part of the gradient."""

    @property
    def baseline_shape(self) -> tuple[int, ...]:
        return (0,)

    def baseline_sums(self, rows: Rows, predictor: Floats) -> Floats:
        """What a model needs beside the coefficients."""
        return np.zeros(self.baseline_shape)

    @abstractmethod
    def outputs(self, equations: Floats, baseline: Floats) -> Floats:
        """The model's last layer, from the equations. The first column of both is the bias."""


def cross(matrix: Floats, weights: Floats) -> Floats:
    """The weighted sum of each row's outer product, without a second copy of the rows."""
    total = np.zeros((matrix.shape[1],) * 2)
    for start in range(0, len(matrix), _BLOCK_ROWS):
        block = matrix[start : start + _BLOCK_ROWS]
        total += block.T @ (block * weights[start : start + _BLOCK_ROWS, None])
    return total
