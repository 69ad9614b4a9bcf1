"""The form of a head: a `weight` of (classes, features) and a `bias`, under a softmax."""

import numpy as np
from numpy.typing import NDArray

from safe_tui.federation.tensors import Tensors


def own_head(model: Tensors) -> Tensors:
    """A model's last layer, which has the layout of every head that is fitted on its features."""
    return {"weight": model["classifier.weight"], "bias": model["classifier.bias"]}


def probabilities(head: Tensors, features: NDArray[np.float64]) -> NDArray[np.float64]:
    logits = features @ head["weight"].T.astype(np.float64) + head["bias"]
    odds: NDArray[np.float64] = np.exp(logits - logits.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds
