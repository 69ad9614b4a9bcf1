"""Flags from the game alone: sites that harm, add little, or are far weaker than their peers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from safe_tui.valuation.assessment import Flag
from safe_tui.valuation.evidence.rows import Floats, estimate
from safe_tui.valuation.names import Metric
from safe_tui.valuation.scoring import Accuracy, Brier, Scorer

_MARGINAL_PART = 0.5  # of an equal part of the gain
_WEAK_ERROR_RATIO = 2
_WEAK_LEAST_GAP = 0.05
_WEAK_Z = 3.0  # stricter than 95%, because every site is tested


@dataclass(frozen=True)
class RowValues:
    """The values of each row, under the study's metric or else under the Brier score."""

    metric: Metric
    scorer: Accuracy | Brier
    by_row: Floats


def contribution_flags(
    scorer: Scorer, values: Floats, alone: Floats, rows: RowValues
) -> Iterator[tuple[int, Flag]]:
    """The intervals come from `rows`. The study's own metric must point the same way."""
    n = len(values)
    harms = _joining_gain(values, alone, scorer) < 0
    joining = estimate(rows.scorer, _joining_gain(rows.by_row, rows.scorer.alone(), rows.scorer))
    by_row = estimate(rows.scorer, rows.by_row)
    (gains, bar), (own_gains, own_bar) = _gains(by_row.mean, rows.scorer), _gains(values, scorer)
    for site in range(n):
        mean, margin = joining.mean[site], joining.margin[site]
        if harms[site] and mean + margin < -1e-9:
            evidence = (
                f"Joining other sites changes their {rows.metric} by {mean:.2g} on average "
                f"(95% interval {mean - margin:.2g} to {mean + margin:.2g})."
            )
            yield site, Flag(kind="harmful", evidence=evidence)
        elif own_gains[site] < own_bar > 1e-9 and gains[site] + by_row.margin[site] < bar > 1e-9:
            evidence = (
                f"Its gain in {rows.metric} over knowing only the class shares is {gains[site]:.2g}"
                f", and at most {gains[site] + by_row.margin[site]:.2g} at 95%: under half of an "
                f"equal part, which is {bar / _MARGINAL_PART:.2g}."
            )
            yield site, Flag(kind="marginal", evidence=evidence)


def weakness_flags(scorer: Accuracy, metric: Metric) -> Iterator[tuple[int, Flag]]:
    """Alone, a weak site errs twice as often as its median peer, or has half of its gain."""
    alone, floor = estimate(scorer, scorer.alone()), float(scorer.prevalence())
    beats, order = alone.beats(_WEAK_Z), np.argsort(alone.mean, kind="stable")
    for site, own in enumerate(alone.mean):
        peer = order[order != site][(len(order) - 2) // 2]
        usual = alone.mean[peer]
        far = 1 - own >= _WEAK_ERROR_RATIO * (1 - usual) or own - floor <= (usual - floor) / 2
        if far and usual - own >= _WEAK_LEAST_GAP and beats[peer, site]:
            evidence = f"Alone its {metric} is {own:.3f}, and that of its median peer {usual:.3f}."
            yield site, Flag(kind="weak-alone", evidence=evidence)


def _joining_gain(values: Floats, alone: Floats, scorer: Scorer) -> Floats:
    """The mean marginal contribution to the coalitions that are not empty."""
    n = len(scorer.players)
    return (n * values - (alone - float(scorer.empty))) / (n - 1)


def _gains(values: Floats, scorer: Scorer) -> tuple[Floats, float]:
    gains = values - float(scorer.prevalence() - scorer.empty) / len(values)
    return gains, _MARGINAL_PART * float(gains.mean())
