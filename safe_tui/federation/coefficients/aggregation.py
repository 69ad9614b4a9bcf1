"""A round's updates become the next model. The coordinator, the audit and `simulate` share this."""

import math
import statistics
from collections.abc import Sequence

import numpy as np

from safe_tui.federation.coefficients import fedavg
from safe_tui.federation.coefficients.tensors import Tensors
from safe_tui.study.settings import Study

Updates = Sequence[tuple[Tensors, int]]
"""Each update with its site's row count. Tensors are asked for one at a time."""


def next_model(study: Study, parent: Tensors, updates: Updates) -> Tensors:
    if not updates:  # every site that was asked has left
        return dict(parent)
    match study.training.aggregation:
        case "mean":
            combined = fedavg.average(updates)
        case "clipped":
            combined = _clipped_mean(parent, updates, study.training.max_step)
        case "median":
            combined = _median([update for update, _ in updates])
    return completed(study, parent, combined)


def completed(study: Study, parent: Tensors, trained: Tensors) -> Tensors:
    """A frozen backbone is in no update, so it comes from the parent."""
    return {**parent, **trained} if study.model.freeze_backbone else trained


def _clipped_mean(parent: Tensors, updates: Updates, bound: float | None) -> Tensors:
    """Each site's step from the parent is shortened to the bound (Sun et al. 2019)."""
    lengths = [_step_length(parent, update) for update, _ in updates]
    longest = statistics.median_low(lengths) if bound is None else bound
    return fedavg.average(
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


def _median(updates: Sequence[Tensors]) -> Tensors:
    """Of each coefficient (Yin et al. 2018). Row counts play no part: a site can lie about its."""
    medians = {}
    for name in updates[0]:
        stacked = np.stack([update[name] for update in updates])
        medians[name] = np.asarray(np.median(stacked, axis=0, overwrite_input=True), stacked.dtype)
    return medians
