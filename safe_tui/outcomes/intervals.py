"""95% intervals that take each patient's rows as one cluster."""

import math

import numpy as np
from numpy.typing import NDArray

from safe_tui.outcomes.figures import MOST_RATIO
from safe_tui.outcomes.performance import DECIMALS, Difference
from safe_tui.outcomes.rounding import Estimate, Floats

_WIDEST = 20.0  # on the log scale


def variance_of_sum(residuals: Floats, patients: NDArray[np.int64], fitted: int = 1) -> float:
    """From each row's residual, after so many parameters were fitted to these rows."""
    by_patient = np.bincount(np.unique(patients, return_inverse=True)[1], residuals)
    count = len(by_patient)
    return float(by_patient @ by_patient) * count / max(count - fitted, 1)


def variance_about_mean(values: Floats, patients: NDArray[np.int64]) -> float:
    """Of their sum. One patient shows no spread, and counts with all of their value."""
    return variance_of_sum(values - values.mean() * bool(np.ptp(patients)), patients)


def variance_of_events(
    happened: NDArray[np.bool_], expected: Floats, patients: NDArray[np.int64]
) -> float:
    """Of the number of events, about the same multiple of what each row expects."""
    total = expected.sum()
    ratio = happened.sum() / total if total > 1 and np.ptp(patients) else 1
    return variance_of_sum(happened - ratio * expected, patients)


def margin(variance: float, patients: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(patients - 1, 0.975)) * math.sqrt(variance)


def around(figure: float, margin: float) -> Estimate:
    return Estimate(figure, figure - margin, figure + margin)


def around_log(figure: float, margin: float) -> Estimate:
    """For a figure that cannot be negative, whose errors are skewed."""
    factor = math.exp(min(margin / figure, _WIDEST)) if figure > 0 else 1
    return Estimate(figure, figure / factor, figure * factor)


def observed_to_expected(
    observed: float, expected: float, variance: float, patients: float, step: float
) -> tuple[float, tuple[float, float]] | tuple[None, None]:
    """Rounded. Nothing where the model expects next to no event."""
    if not 0 < observed <= MOST_RATIO * expected:
        return None, None
    found = around_log(observed / expected, margin(variance, patients) / expected)
    return found.rounded(step, MOST_RATIO)


def difference(
    title: str, gain: float, variance: float, patients: int, decimals: int = DECIMALS
) -> Difference:
    _, low, high = around(gain, margin(variance, patients))
    return Difference(title=title, gain=gain, interval=(low, high), decimals=decimals)
