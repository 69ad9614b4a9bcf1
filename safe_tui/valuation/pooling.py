"""The judges' opinions become one result. Values add over rows, so it is their weighted mean."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from safe_tui.valuation import resampling
from safe_tui.valuation.appraising import _PER_SITE_ONLY, _intervals
from safe_tui.valuation.evidence import MIN_PATIENTS, Z95, Floats
from safe_tui.valuation.limits import SAMPLERS, Baseline, Per
from safe_tui.valuation.metrics.metric import Metric
from safe_tui.valuation.opinions import Panel
from safe_tui.valuation.results import (
    Assessment,
    Sampling,
    SiteAssessment,
    SiteValue,
    Valuation,
    WhyEqual,
    shares_of,
)
from safe_tui.valuation.shares import Appraisal, Gains


def pool(
    panel: Panel,
    names: Sequence[str],
    blank: Metric,
    patient_parts: Floats,
    *,
    per: Per,
    baseline: Baseline,
    sampling: Sampling,
    test_patients: int,
) -> Appraisal:
    """`blank` scores rows with the classes of all the test rows, and gives the baseline."""
    n, floor = len(names), resampling.baseline_score(blank, baseline)
    parts: dict[Per, Floats] = {"site": np.full(n, 1 / n), "patient": patient_parts}
    by_rule: dict[Per, Gains] = {}
    for rule, own in parts.items():
        valuation = _valuation(panel, rule, names, blank.name, sampling)
        gains = panel.values(rule) - float(floor - blank.empty) * own
        by_rule[rule] = Gains(valuation, [*map(Fraction, gains.tolist())])
    valuation = by_rule[per].valuation

    score = float(blank.empty) + valuation.total
    gain, covariance = score - float(floor), panel.covariance(lambda opinion: opinion.gain_spread)
    assert covariance is not None
    margin = resampling._student(test_patients - len(panel.opinions)) * _error_of_sum(covariance)
    of_values = panel.covariance(
        lambda each: each.site_spread if per == "site" else each.patient_spread
    )
    (chance,) = panel.mean(lambda opinion: [opinion.chance])
    beats_chance = chance <= floor + 1e-9 or score - Z95 * _error_of_sum(of_values) > chance
    why: WhyEqual | None = None if gain > margin and beats_chance else "within-noise"
    why = why if shares_of(by_rule[per].gains) else "no-gain"

    errors = np.array([site.sampling_error or 0 for site in valuation.sites])
    covariance += np.diag((errors / Z95) ** 2)
    # Every judge sees the same noise in a head, so that does not average out.
    if (noise := panel.covariance(lambda opinion: opinion.noise_spread, power=1)) is not None:
        covariance += noise
    has_evidence = test_patients >= MIN_PATIENTS
    intervals = _intervals(valuation, of_values if has_evidence else None)
    alone = panel.mean(lambda opinion: opinion.alone)
    without = panel.mean(lambda opinion: opinion.leave_one_out)
    found = Assessment(
        valuation=valuation,
        score=score,
        baseline=baseline,
        baseline_score=float(floor),
        equal_shares=bool(why),
        why_equal=why,
        gain_interval=(gain - margin, gain + margin) if has_evidence else None,
        sites=tuple(
            SiteAssessment(
                name=name,
                alone=alone[at],
                leave_one_out=without[at],
                gain=0,
                share=0,
                **intervals[at],
            )
            for at, name in enumerate(names)
        ),
        warnings=(_PER_SITE_ONLY,) * (per == "patient"),
    )
    return Appraisal(found, by_rule, covariance.tolist() if has_evidence else None, sampling.seed)


def _error_of_sum(covariance: Floats | None) -> float:
    return 0 if covariance is None else float(np.sqrt(max(covariance.sum(), 0)))


def _valuation(
    panel: Panel, per: Per, names: Sequence[str], metric: str, sampling: Sampling
) -> Valuation:
    engines = [opinion.under(per).engine for opinion in panel.opinions.values()]
    engine = next((each for each in engines if each in SAMPLERS), engines[0])
    exact, values = engine not in SAMPLERS, panel.values(per).tolist()
    # All judges draw the same coalitions, so their errors may all point one way.
    errors = panel.mean(lambda opinion: opinion.under(per).sampling_errors or [0] * len(names))
    return Valuation(
        metric=metric,
        engine=engine,
        per=per,
        exact=exact,
        total=sum(values),
        sites=tuple(
            SiteValue.of(name, value, None if exact else error)
            for name, value, error in zip(names, values, errors.tolist(), strict=True)
        ),
        sampling=None if exact else sampling,
    )
