"""The form of a head: a `weight` of (outputs, features) and a `bias`."""

import numpy as np
from numpy.typing import NDArray

from safe_tui.models.tensors import Tensors

LAST_LAYER = "classifier."
"""How the names of a model's last layer begin, in every kind of model."""


def own_head(model: Tensors) -> Tensors:
    """A model's last layer, which has the layout of every head that is fitted on its features."""
    return {name: model[LAST_LAYER + name] for name in ("weight", "bias")}


def with_head(model: Tensors, head: Tensors) -> Tensors:
    return {**model, **{LAST_LAYER + name: tensor for name, tensor in head.items()}}


def logits(head: Tensors, features: NDArray[np.float64]) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray(features @ head["weight"].T.astype(np.float64) + head["bias"])
