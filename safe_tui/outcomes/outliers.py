"""Keeps a few far values from making up nearly all of a judge's sum of squares."""

import numpy as np
from numpy.typing import NDArray

from safe_tui.findings import FLOOR
from safe_tui.outcomes.rounding import Floats

_OUTWEIGHS = 4


def drawn_in(values: Floats, patients: NDArray[np.int64]) -> Floats:
    """Outliers count as lying just where they would begin to be outliers.

    An outlier's squared distance is over four times that of all nearer patients together, so a
    mean square would give it away. There are up to nine, and fewer than a third of the patients.
    """
    middle, apart = np.median(values), np.zeros(patients.max() + 1)
    np.maximum.at(apart, patients, abs(values - middle))
    apart = np.sort(apart[np.unique(patients)])
    nearer, few = np.square(apart).cumsum(), min(FLOOR - 1, (len(apart) - 1) // 3)
    for at in range(len(apart) - few, len(apart)):
        if apart[at] > (bound := np.sqrt(_OUTWEIGHS * nearer[at - 1])):
            return values.clip(middle - bound, middle + bound)
    return values
