"""The form of a head: a `weight` of (outputs, features) and a `bias`."""

import numpy as np
from numpy.typing import NDArray

from safe_tui.models.tensors import Tensors

LAST_LAYER = "classifier."
"""How the names of a model's last layer begin, in every kind of model."""


def own_head(model: Tensors) -> Tensors:
    """A model's last layer, which has the layout of every head that is fitted on its features."""
    return {name: model[LAST_LAYER + name] for name in ("weight", "bias")}


def logits(head: Tensors, features: NDArray[np.float64]) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray(features @ head["weight"].T.astype(np.float64) + head["bias"])
