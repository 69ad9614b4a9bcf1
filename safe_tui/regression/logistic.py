"""Logistic regression, which is multinomial for more than two classes."""

from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.regression.family import Derivatives, Family, Need, cross
from safe_tui.regression.terms import Floats


class Logistic(Family):
    """Each later class has an equation for its log odds against the first."""

    measure = "odds ratio"

    @property
    def title(self) -> str:
        return f"{'multinomial ' * (len(self.equations) > 1)}logistic regression"

    @property
    def reading(self) -> str:
        first, *others = self.schema.class_names
        which = "each class" if len(others) > 1 else f"“{others[0]}”"
        return (
            f"The odds are those of {which} against “{first}” in {self.schema.label}. Each odds "
            "ratio is adjusted for the other predictors."
        )

    @property
    def equations(self) -> tuple[str | None, ...]:
        others = self.schema.class_names[1:]
        return others if len(others) > 1 else (None,)

    @property
    def needs(self) -> list[Need]:
        remedy = "Draft the study again with more patients, or join classes in data.classes."
        classes = enumerate(self.schema.classes)
        return [
            Need(partial(np.equal, code), f"have the class {name}", remedy)
            for code, name in classes
        ]

    def likelihood(self, matrix: Floats, targets: NDArray[Any], coefficients: Floats) -> float:
        return float(_log_chances(matrix, coefficients)[np.arange(len(targets)), targets].sum())

    def derivatives(
        self, matrix: Floats, targets: NDArray[Any], coefficients: Floats
    ) -> Derivatives:
        chances, residuals = _fitted(matrix, targets, coefficients)
        count, width = coefficients.shape
        blocks = np.empty((count, width, count, width))
        for one, other in combinations_with_replacement(range(count), 2):
            weights = chances[:, one] * ((one == other) - chances[:, other])
            blocks[one, :, other] = blocks[other, :, one] = cross(matrix, weights)
        return Derivatives((residuals.T @ matrix).ravel(), blocks.reshape(count * width, -1))

    def scores(self, matrix: Floats, targets: NDArray[Any], coefficients: Floats) -> Floats:
        residuals = _fitted(matrix, targets, coefficients)[1]
        return (residuals[:, :, None] * matrix[:, None]).reshape(len(matrix), -1)

    def outputs(self, equations: Floats, baseline: Floats) -> Floats:
        return np.pad(equations, [(1, 0), (0, 0)])


def _log_chances(matrix: Floats, coefficients: Floats) -> Floats:
    from scipy.special import log_softmax

    return np.asarray(log_softmax(np.pad(matrix @ coefficients.T, [(0, 0), (1, 0)]), axis=1))


def _fitted(matrix: Floats, targets: NDArray[Any], coefficients: Floats) -> tuple[Floats, Floats]:
    """The chances of the later classes, and their residuals."""
    chances = np.exp(_log_chances(matrix, coefficients)[:, 1:])
    return chances, (targets[:, None] == np.arange(1, len(coefficients) + 1)) - chances
