"""Keeps a judge from scoring a model or a head that is aimed at a few of its patients."""

from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.findings import FLOOR
from safe_tui.valuation.limits import Outcome
from safe_tui.valuation.links import LINKS

_ALIKE = 0.01  # of the largest difference from the usual prediction


def singles_out(output: NDArray[np.floating], patient_of_row: NDArray[np.int64]) -> bool:
    """Whether predictions, as (rows, width), are alike for all patients but a few.

    Any score of them would then rest on those few, and could give their outcomes away. Of a small
    set, a few is up to a third, since half of any set may lie near its median.
    """
    apart = np.zeros(patient_of_row.max() + 1)
    np.maximum.at(apart, patient_of_row, _distances(output))
    enough = min(FLOOR, len(apart) // 3)
    return bool(apart.any() and np.count_nonzero(apart > _ALIKE * apart.max()) < enough)


def levelled(
    outputs: NDArray[Any], patient_of_row: NDArray[np.int64], outcome: Outcome = "class"
) -> NDArray[Any]:
    """A game's outputs, with no head that singles out patients, alone or beside another.

    Such a head gives them what it gives the others, or becomes the other head. Refusing it would
    show that those patients are here.
    """
    outputs = outputs.copy()
    for output in outputs:
        if singles_out(output, patient_of_row):
            output[:] = output[_distances(output).argmin()]
    # Two sure heads agree on most probabilities. Their logits differ, unless one is made to match.
    logits = LINKS[outcome].scores(outputs, float(np.finfo(np.float32).tiny))
    for first, second in combinations(range(len(outputs)), 2):
        if singles_out(logits[second] - logits[first], patient_of_row):
            outputs[second], logits[second] = outputs[first], logits[first]
    return outputs


def _distances(output: NDArray[np.floating]) -> NDArray[np.floating]:
    return np.asarray(abs(output - np.median(output, axis=0)).max(axis=1))
