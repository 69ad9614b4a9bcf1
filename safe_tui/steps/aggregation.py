"""The ways in which updates that can be read become one."""

import math
import statistics
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from safe_tui.models.fixed_point import WEIGHTS
from safe_tui.models.tensors import Tensors
from safe_tui.steps.step import Uploads
from safe_tui.study.sections import TrainingSettings


class Aggregation(NamedTuple):
    combine: Callable[[Tensors, Uploads, TrainingSettings], Tensors]
    """It is given the round's parent model first."""
    description: str


def _clipped_mean(parent: Tensors, updates: Uploads, training: TrainingSettings) -> Tensors:
    """Each site's step from the parent is shortened to the bound (Sun et al. 2019)."""
    lengths = [_step_length(parent, update) for update, _ in updates]
    longest = training.max_step or statistics.median_low(lengths)
    return WEIGHTS.total(
        (update if length <= longest else _shortened(parent, update, longest / length), rows)
        for (update, rows), length in zip(updates, lengths, strict=True)
    )


def _step_length(parent: Tensors, update: Tensors) -> float:
    squares = (
        np.square(tensor.astype(np.float64) - parent[name])
        for name, tensor in update.items()
        if tensor.dtype.kind == "f"
    )
    # A running sum has one order on every CPU, so an auditor gets the same bits.
    return math.sqrt(math.fsum(np.cumsum(each)[-1] for each in squares))


def _shortened(parent: Tensors, update: Tensors, part: float) -> Tensors:
    shortened = dict(update)
    for name, tensor in shortened.items():
        if tensor.dtype.kind == "f":
            start = parent[name].astype(np.float64)
            shortened[name] = np.asarray(start + part * (tensor - start), tensor.dtype)
    return shortened


def _median(parent: Tensors, updates: Uploads, training: TrainingSettings) -> Tensors:
    """Of each coefficient (Yin et al. 2018). Row counts play no part: a site can lie about its."""
    medians = {}
    for name in updates[0][0]:
        stacked = np.stack([update[name] for update, _ in updates])
        medians[name] = np.asarray(np.median(stacked, axis=0, overwrite_input=True), stacked.dtype)
    return medians


AGGREGATIONS = {
    "mean": Aggregation(
        lambda parent, updates, training: WEIGHTS.total(updates),
        "mean of the signed updates, by row count",
    ),
    "clipped": Aggregation(_clipped_mean, "mean of the signed updates, clipped, by row count"),
    "median": Aggregation(_median, "median of the signed updates"),
}
