"""AUROC, and DeLong's variance with each patient's rows as one cluster (Obuchowski 1997)."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from safe_tui.outcomes.outcome import Output, Sample

Z = 1.959964
_ONE = 2**24  # a probability is rounded as a game rounds it, so that a model ties as a head does
_UNIFORM = 1 / 12
_NO_SPREAD = 1e-15  # less than one pair gives, so that no false figure can overflow
_FALL = 0.1
_BACKWARDS = 0.4
"""Below this a model ranks rows the wrong way round, which is no slow start."""
_CHANCE = 0.55
"""A model that is held down from the first round never falls, so the last must beat this."""


class Area(NamedTuple):
    auroc: float
    influence: NDArray[np.float64]
    """Of each patient. The squares add up to the variance."""
    unseen: float
    """A class of one patient shows no spread, and gets that of a rank drawn by lot."""

    @property
    def variance(self) -> float:
        return float(self.influence @ self.influence) + self.unseen


def votes(output: Output) -> Output:
    return np.rint(output * _ONE)


def area(sample: Sample) -> Area | None:
    """That of the second of two classes, or else the mean of each class against the rest."""
    present, scores = np.unique(sample.targets).tolist(), votes(sample.output)
    if len(present) < 2:
        return None
    asked = [1] if scores.shape[1] == 2 else present
    auroc, by_row, unseen = 0.0, np.zeros(len(scores)), 0.0
    for code in asked:
        is_case = sample.targets == code
        for side, column in ((is_case, scores[:, code]), (~is_case, -scores[:, code])):
            won, patients = _part_below(column[side], column[~side]), sample.count(side)
            auroc += float(won.mean()) / 2
            by_row[side] += (won - won.mean()) / len(won) / math.sqrt(1 - 1 / max(patients, 2))
            unseen += _UNIFORM * (patients == 1)
    parts = len(asked)
    return Area(auroc / parts, np.bincount(sample.patients, by_row) / parts, unseen / parts**2)


def interval(auroc: float, variance: float, rarer: int) -> tuple[float, float]:
    """Wilson's 95% interval for a proportion of this variance, which stays honest near 1.

    A perfect ranking has no variance, and counts as one trial for each `rarer` patient.
    """
    spread = auroc * (1 - auroc)
    is_perfect = spread < _NO_SPREAD or not (variance or auroc == 0.5)
    pull = Z**2 * (1 / rarer if is_perfect else variance / spread)
    middle, half = auroc + pull / 2, math.sqrt(pull * max(spread, 0) + pull**2 / 4)
    return max((middle - half) / (1 + pull), 0), min((middle + half) / (1 + pull), 1)


def ranks_badly(score: float | None, best: float, *, is_last: bool) -> bool:
    """Whether an AUROC or a C-index shows a collapse."""
    return score is not None and score < max(best - _FALL, _CHANCE if is_last else _BACKWARDS)


def _part_below(own: NDArray[np.float64], rivals: NDArray[np.float64]) -> NDArray[np.float64]:
    """A tie counts for half."""
    rivals = np.sort(rivals)
    halves = np.searchsorted(rivals, own, "left") + np.searchsorted(rivals, own, "right")
    return halves / (2 * len(rivals))
