"""The only door between a site's rows and its private head."""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np
import torch
from numpy.typing import NDArray

from safe_tui.data import Dataset
from safe_tui.learning.private import noise as private_noise
from safe_tui.outcomes.outcome import Targets
from safe_tui.trust.draws import Draws

Floats = NDArray[np.float64]
Question = Callable[[Floats, Targets], tuple[Floats, Floats]]
"""From some rows' features and labels to two vectors for each row, whose outer product is that
row's term of a sum. A row's vectors must not depend on any other row."""

_BLOCK_VALUES = 2**17


class NoisedSums:
    """Holds a site's rows, and answers questions about them by the Gaussian mechanism.

    `noise` is that of one sum which spends the whole budget: see `accounting.head_noise`.
    """

    def __init__(self, data: Dataset, noise: float, draws: Draws) -> None:
        self.patients, self._draws = data.patient_count, draws
        self._rows, self._labels, self._noise = data.inputs, data.labels, noise
        self._parts = 1 / np.bincount(data.patient_of_row)[data.patient_of_row]
        self._left = Fraction(1)

    @property
    def left(self) -> Fraction:
        """The share of the budget that no sum has spent."""
        return self._left

    def deviation(self, bound: float, share: Fraction) -> float:
        """Of the noise on each number of such a mean."""
        return bound * self._noise / math.sqrt(share) / self.patients

    def mean(self, question: Question, bound: float, share: Fraction) -> Floats:
        """The noised mean over patients, for that share of the budget.

        Each row's term is clipped to a length of `bound`, and a patient adds the mean of their
        rows' terms. A term that is not finite counts as zero.
        """
        if not 0 < share <= self.left:
            raise ValueError(f"A sum asks for {share} of the budget, and {self.left} is left.")
        self._left -= share
        step = max(1, _BLOCK_VALUES // self._rows.shape[1])
        blocks = (slice(at, at + step) for at in range(0, len(self._labels), step))
        with np.errstate(all="ignore"):  # no row may cause a warning that another would not
            total = np.asarray(sum(self._clipped_sum(question, bound, each) for each in blocks))
        deviation = self.patients * self.deviation(bound, share)
        noised = private_noise.noised(self._draws, torch.from_numpy(total.ravel()), deviation)
        return noised.numpy().astype(np.float64).reshape(total.shape) / self.patients

    def _clipped_sum(self, question: Question, bound: float, block: slice) -> Floats:
        left, right = question(self._rows[block].astype(np.float64), self._labels[block])
        lengths = np.sqrt(np.vecdot(left, left)) * np.sqrt(np.vecdot(right, right))
        weights = self._parts[block] / np.maximum(lengths / bound, 1)
        if not (sound := np.isfinite(lengths)).all():
            left, right, weights = left[sound], right[sound], weights[sound]
        return np.asarray((left.T * weights) @ right)
