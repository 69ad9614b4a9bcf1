"""Whether predicted risks come true, from statistics that add over sites."""

import numpy as np
from numpy.typing import NDArray

from safe_tui.findings import FLOOR
from safe_tui.outcomes.figures import MOST_SLOPE
from safe_tui.outcomes.floors import merged_bins
from safe_tui.outcomes.performance import BINS, Bin, Measure
from safe_tui.outcomes.rounding import Floats

SLOPES = np.array([-2, -1, -0.5, -0.25, -0.125, 0, *np.geomspace(0.125, MOST_SLOPE, 15)])
_SUREST = 1e-6


def slope_scores(risk: Floats, happened: NDArray[np.bool_]) -> Floats:
    """At each of `SLOPES`, the derivative of the likelihood with this site's best intercept.

    The derivatives of several sites add up to that of one slope with an intercept for each.
    """
    from scipy.optimize import brentq
    from scipy.special import expit, logit

    events, odds = np.count_nonzero(happened), logit(np.clip(risk, _SUREST, 1 - _SUREST))
    if events in (0, len(risk)) or not np.ptp(odds):
        return np.zeros(len(SLOPES))
    odds -= odds.mean()

    def score(slope: float) -> float:
        line = slope * odds
        reach = np.abs(line).max() + 30
        intercept = brentq(lambda at: expit(at + line).sum() - events, -reach, reach)
        return float((happened - expit(intercept + line)) @ odds)

    return np.array([score(slope) for slope in SLOPES])


def hazard_slope_scores(index: Floats, times: Floats, is_event: NDArray[np.bool_]) -> Floats:
    """The same for Cox's partial likelihood, with Breslow's ties. `index` is a log hazard."""
    if not np.ptp(index):
        return np.zeros(len(SLOPES))
    order = np.argsort(-times, kind="stable")
    index, is_event, earliness = index[order] - index.mean(), is_event[order], -times[order]
    last_at_risk = np.searchsorted(earliness, earliness[is_event], "right") - 1

    def score(slope: float) -> float:
        weights = np.exp(slope * index)
        means = (weights * index).cumsum()[last_at_risk] / weights.cumsum()[last_at_risk]
        return float((index[is_event] - means).sum())

    return np.array([score(slope) for slope in SLOPES])


def slope(scores: Floats) -> float | None:
    """Where the derivative is 0. None where that is beyond `SLOPES`, or nowhere in particular."""
    from scipy.interpolate import PchipInterpolator

    if not scores[0] > 0 > scores[-1]:
        return None
    roots = PchipInterpolator(SLOPES, scores).roots(extrapolate=False)
    return float(np.nanmean(roots))


def slope_measure(figure: float | None) -> Measure:
    meaning = (
        "A calibration slope under 1 means that the risks are too extreme, and over 1 too timid."
    )
    return Measure("calibration_slope", "calibration slope", meaning, figure, ideal=1.0, decimals=2)


def ratio_measure(figure: float | None, interval: tuple[float, float] | None) -> Measure:
    meaning = (
        "Observed/expected sets the events beside those that the model expects: over 1, its risks "
        "are too low on the whole."
    )
    return Measure(
        "observed_to_expected", "observed/expected", meaning, figure, interval, ideal=1.0
    )


def quantile_bins(risk: Floats, patients: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each row's bin. Equal risks share one, and bins widen until none has too few patients."""
    ordered = np.sort(risk)
    ranks = np.searchsorted(ordered, risk, "left") + np.searchsorted(ordered, risk, "right")
    for count in range(BINS, 0, -1):
        part = ranks * count // (2 * len(risk))
        if all(len(np.unique(patients[part == each])) >= FLOOR for each in np.unique(part)):
            break
    return np.asarray((2 * part + 1) * BINS // (2 * count), np.int64)


def curve(outcomes: Floats, patients: Floats, risk: Floats, decimals: int) -> tuple[Bin, ...]:
    """Neighbouring bins merge until each has enough patients with either outcome.

    `outcomes` and `patients` count the rows and patients of each bin, without and with the event.
    """
    if not (starts := merged_bins(patients)):
        return ()
    merged = zip(np.add.reduceat(outcomes, starts), np.add.reduceat(risk, starts), strict=True)
    return tuple(
        Bin(
            rows=int(rows.sum()),
            predicted=round(min(total / rows.sum(), 1), decimals),
            observed=round(rows[1] / rows.sum(), decimals),
        )
        for rows, total in merged
    )
