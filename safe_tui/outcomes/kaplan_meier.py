"""The observed risk of an event by given times, where some patients were lost before then."""

import numpy as np

from safe_tui.outcomes.outcome import Sample
from safe_tui.outcomes.rounding import Floats


def observed_risks(sample: Sample, horizons: Floats) -> tuple[Floats, Floats]:
    """One less the Kaplan-Meier estimate at each horizon, and its variance by patient.

    With one row a patient, that is Greenwood's. Past the last follow-up the estimate stays level.
    """
    times, place = np.unique(sample.targets[:, 0], return_inverse=True)
    events = np.bincount(place, sample.targets[:, 1])
    at_risk = np.bincount(place)[::-1].cumsum()[::-1]
    survivors = np.maximum(at_risk - events, 1)
    risks, variances = np.zeros((2, len(horizons)))
    for at, horizon in enumerate(horizons):
        is_in_time = times <= horizon
        hazard = is_in_time * events / at_risk
        free = np.prod(1 - hazard)
        own = sample.targets[:, 1] * (is_in_time / survivors)[place]
        influence = np.bincount(sample.patients, own - (hazard / survivors).cumsum()[place])
        risks[at], variances[at] = 1 - free, free**2 * (influence @ influence)
    return risks, variances
