"""How finely a figure is published, and how coarsely a sum leaves a site."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from safe_tui.outcomes.performance import DECIMALS

Floats = NDArray[np.float64]
FINEST = 10.0**-DECIMALS
SLOPE_STEPS = 10  # a slope is so many times less certain than a proportion, roughly
COARSE = 8
"""A sum of real numbers leaves in eighths. Exact ones could be solved for the labels."""
SLACK = 2**7 / COARSE  # the most that the rounding of all sites adds up to
LARGEST = 2.0**38  # that one site may send

Precision = Callable[[float], float]
"""The step to which a proportion among so many patients is rounded."""


class Estimate(NamedTuple):
    figure: float
    low: float
    high: float
    """Of the 95% interval."""

    def rounded(self, step: float, most: float = math.inf) -> tuple[float, tuple[float, float]]:
        """The interval is rounded outwards."""
        ends = to(step, self.low, most, math.floor), to(step, self.high, most, math.ceil)
        return to(step, self.figure, most), ends


def finest(patients: float) -> float:
    return FINEST


def sampling_step(patients: float) -> float:
    """The round step just under half the standard error of a proportion of one half."""
    return round_step(0.25 / math.sqrt(patients), FINEST)


def round_step(most: float, least: float) -> float:
    """The largest of 1, 2 or 5 times a power of ten that is at most `most`, or else `least`."""
    if most <= least:
        return least
    power = math.floor(math.log10(most))
    steps = (float(f"{each}e{power}") for each in (5, 2))
    return next((step for step in steps if step <= most), float(f"1e{power}"))


def decimals_of(step: float) -> int:
    return -math.floor(math.log10(step) + 1e-9)


def to(step: float, figure: float, most: float = 1, how: Callable[[float], int] = round) -> float:
    return float(min(round(how(figure / step) * step, decimals_of(step)) + 0.0, most))


def in_eighths(sums: Floats, unit: float = 1) -> Floats:
    return np.rint(sums * (COARSE / unit)) * (unit / COARSE) + 0.0


def to_digits(figures: ArrayLike, digits: int = 2) -> Floats:
    rounded = [float(f"{each:.{digits - 1}e}") for each in np.ravel(figures)]
    return np.reshape(rounded, np.shape(figures))
