"""The outcome `number`: each row has a measurement, such as the days in hospital."""

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from safe_tui.outcomes.outcome import Measures, Outcome, Output, Targets

if TYPE_CHECKING:
    from torch import Tensor

_REACH = 1e6
"""In the label's scales. A model that a bad update has ruined must still get a finite score."""


class NumberScores(Measures):
    rmse: float = Field(title="RMSE")
    r2: float | None = Field(title="R squared")


class Number(Outcome):
    """A model's one output is the label, less the study's centre and over its scale."""

    measures = NumberScores
    metrics = ("squared-error",)
    width = 1

    @property
    def centre(self) -> float:
        return self.schema.label_centre or 0.0

    @property
    def scale(self) -> float:
        return self.schema.label_scale or 1.0

    def scaled(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return (values - self.centre) / self.scale

    def describe(self, most: int) -> str:
        return "a number"

    def counts(self, targets: Targets) -> dict[str, int]:
        return {}

    def strata(self, targets: Targets) -> NDArray[np.int64]:
        return np.zeros(len(targets), np.int64)

    def losses(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        return (logits[:, 0] - ((targets - self.centre) / self.scale).to(logits.dtype)) ** 2 / 2

    def predict(self, logits: NDArray[np.float64]) -> Output:
        return self.centre + self.scale * np.clip(np.nan_to_num(logits), -_REACH, _REACH)

    def score(self, output: Output, targets: Targets) -> NumberScores:
        error = float(np.square(self.scaled(output[:, 0]) - self.scaled(targets)).mean())
        variance = float(self.scaled(targets).var())
        r2 = 1 - error / variance if variance else None
        return NumberScores(rmse=self.scale * math.sqrt(error), r2=r2)

    def headings(self) -> list[str]:
        return ["prediction"]

    def cells(self, output: NDArray[np.float64]) -> list[str]:
        return [f"{output[0]:.9g}"]
