"""The form of a head: a `weight` of (outputs, features) and a `bias`."""

import numpy as np
from numpy.typing import NDArray

from safe_tui.models.fixed_point import WEIGHTS
from safe_tui.models.tensors import Tensors

LAST_LAYER = "classifier."
"""How the names of a model's last layer begin, in every kind of model."""


def own_head(model: Tensors) -> Tensors:
    """A model's last layer, which has the layout of every head that is fitted on its features."""
    return {name: model[LAST_LAYER + name] for name in ("weight", "bias")}


def as_head(weight: NDArray[np.float64], bias: NDArray[np.float64], divisor: float = 1) -> Tensors:
    """One row of weights stands for every output's. All is divided by at least `divisor`."""
    # Far outliers or a hostile first model could ask for weights that a coordinator would refuse.
    divisor = max(divisor, 2 * max(abs(weight).max(), abs(bias).max()) / WEIGHTS.limit)
    head = {"weight": np.broadcast_to(weight, (len(bias), weight.shape[1])), "bias": bias}
    return {name: (each / divisor).astype(np.float32, order="C") for name, each in head.items()}


def logits(head: Tensors, features: NDArray[np.float64]) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray(features @ head["weight"].T.astype(np.float64) + head["bias"])
