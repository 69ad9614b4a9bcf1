"""Which figures of survival may be published, and how finely. None rests on few events."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from safe_tui.findings import FLOOR
from safe_tui.models.tensors import Layout, Tensors
from safe_tui.outcomes import calibration, delong
from safe_tui.outcomes.concordance import concordance
from safe_tui.outcomes.evaluation import Evaluation, Pooled, Subgroups, Words
from safe_tui.outcomes.figures import Figures, SurvivalFigures
from safe_tui.outcomes.floors import has_few, is_enough, merged_bins, shown_subgroups
from safe_tui.outcomes.intervals import difference, observed_to_expected
from safe_tui.outcomes.outcome import Sample
from safe_tui.outcomes.performance import Bin, Difference, Measure, Performance, Subgroup
from safe_tui.outcomes.rounding import (
    FINEST,
    SLOPE_STEPS,
    Estimate,
    Precision,
    finest,
    sampling_step,
    to,
    to_digits,
)
from safe_tui.outcomes.survival_totals import SurvivalTotals
from safe_tui.text import listing


@dataclass(frozen=True)
class SurvivalEvaluation(Evaluation[SurvivalFigures]):
    """Only all patients together get risks at the horizons, so no two sets can be subtracted."""

    horizons: tuple[float, ...]

    def layout(self, subgroups: int) -> Layout:
        return SurvivalTotals.layout(len(self.horizons), subgroups)

    def totals(self, sample: Sample, subgroups: Subgroups) -> Tensors:
        return self._totals(sample, subgroups).to_send()

    def of_judge(self, sample: Sample) -> SurvivalFigures | None:
        totals = self._totals(sample, {})
        return _figures(totals, 0, sampling_step) if is_enough(totals.class_patients[0]) else None

    def of_test_set(self, sample: Sample, subgroups: Subgroups) -> Performance | None:
        totals = self._totals(sample, subgroups)
        if not is_enough(totals.class_patients[0]):
            return None
        if starts := _bands(totals)[0]:  # so that a merged band has one Kaplan-Meier estimate
            totals.fill_bins(sample, np.array(self.horizons), starts)
        return self._performance(totals, list(subgroups))

    def pool(
        self,
        total: Tensors,
        subgroups: Sequence[str],
        reported: Sequence[SurvivalFigures],
        rows: int,
    ) -> Pooled:
        totals, known = SurvivalTotals(**total), self._implied_by(reported)
        patients = totals.class_patients[0] - known.class_patients[0]
        other_rows = totals.rows[0] - known.rows[0]
        adds_up = patients.min() >= 0 and other_rows >= patients.sum()
        if not (totals.is_possible() and adds_up and totals.rows[0] <= rows):
            return Pooled(None, None, "inconsistent")
        if not totals.rows[0] or has_few(patients):
            return Pooled(None, None, "few-patients")
        return Pooled(self._performance(totals, subgroups), None, None)

    def of_reports(self, reported: Sequence[SurvivalFigures]) -> Performance | None:
        if not reported:
            return None
        return Performance(overall=_figures(self._implied_by(reported), 0, finest))

    def _implied_by(self, reported: Sequence[SurvivalFigures]) -> SurvivalTotals:
        known = SurvivalTotals.zeros(len(self.horizons), 0)
        for each in reported:
            known.rows[0] += each.rows
            known.class_patients[0] += each.patients - each.events, each.events
            if each.events and each.c_index is not None and (ends := each.c_index_interval):
                pairs = min(max(each.pairs_per_row, 1 / each.rows), each.rows / 2)
                known.pairs[0] += pairs
                known.pairs_won[0] += pairs * each.c_index
                known.pairs_won_variance[0] += (pairs * (ends[1] - ends[0]) / (2 * delong.Z)) ** 2
        return known

    def compare(self, first: Sample, second: Sample) -> Difference | None:
        events = first.count(first.targets[:, 1] == 1)
        one, other = concordance(first), concordance(second)
        if events < FLOOR or not one or not other:
            return None
        variance = float(np.square(one.influence - other.influence).sum())
        return difference("C-index", one.c_index - other.c_index, variance, events)

    def accepts(self, figures: Figures) -> bool:
        return isinstance(figures, SurvivalFigures)

    def accepts_point(self, point: Bin) -> bool:
        timeless = point.model_copy(update={"horizon": None})
        return point.horizon in self.horizons and super().accepts_point(timeless)

    def measures(self, figures: SurvivalFigures) -> list[Measure]:
        return [
            Measure(
                "c_index",
                "C-index",
                "The C-index is the chance that, of two patients, the one who had the event "
                "sooner was given the higher risk.",
                figures.c_index,
                figures.c_index_interval,
                knowing_nothing=0.5,
            ),
            calibration.ratio_measure(
                figures.observed_to_expected, figures.observed_to_expected_interval
            ),
            calibration.slope_measure(figures.calibration_slope),
        ]

    @property
    def words(self) -> Words:
        return Words(
            legend=(
                "To know nothing is to give every patient the same risk. Risks and expected events "
                f"count up to the last horizon, {self.horizons[-1]:,g}."
            ),
            quantity="risk of the event",
            bands=(
                "Each point is a band of patients with like risks, and its observed risk is "
                "Kaplan-Meier's. On the diagonal, predictions come true. Bands are merged until "
                f"each has {FLOOR} events, and {FLOOR} patients who are followed to the horizon."
            ),
            too_few=f"1 to {FLOOR - 1} test patients had the event, or did not",
            within_sites="The C-index and the calibration slope compare patients within a site.",
            events="Events",
        )

    def notes(self, sets: Sequence[SurvivalFigures], found: Performance | None) -> Iterator[str]:
        shown = {point.horizon for point in found.horizons} if found else set(self.horizons)
        if hidden := [f"{each:,g}" for each in self.horizons if each not in shown]:
            yield (
                f"No observed risk is given at {listing(hidden, 10)}: too few events, or too few "
                "patients who are still followed, would stand behind it."
            )

    def _totals(self, sample: Sample, subgroups: Subgroups) -> SurvivalTotals:
        return SurvivalTotals.of(sample, np.array(self.horizons), list(subgroups.values()))

    def _performance(self, totals: SurvivalTotals, names: Sequence[str]) -> Performance:
        starts, by_band = _bands(totals)
        return Performance(
            overall=_figures(totals, 0, finest),
            subgroups=tuple(
                Subgroup(name=names[at - 1], figures=_figures(totals, at, finest))
                for at in shown_subgroups(totals.class_patients)
            ),
            calibration=tuple(
                self._point(totals, 1 + bins, horizon)
                for horizon in by_band
                for bins in np.split(np.arange(len(totals.bin_rows) - 1), starts[1:])
            ),
            horizons=tuple(
                self._point(totals, np.array([0]), each) for each in _shown_horizons(totals)
            ),
        )

    def _point(self, totals: SurvivalTotals, bins: NDArray[np.int64], horizon: int) -> Bin:
        rows = totals.bin_rows[bins].sum()
        predicted, observed, variance = (
            each[bins, horizon].sum()
            for each in (totals.bin_predicted, totals.bin_observed, totals.bin_observed_variance)
        )
        risk = min(observed / rows, 1)
        ends = delong.interval(risk, variance / rows**2, int(rows))
        risk, ends = Estimate(risk, *ends).rounded(FINEST, 1)
        return Bin(
            rows=int(rows),
            predicted=to(FINEST, predicted / rows),
            observed=risk,
            interval=ends,
            horizon=self.horizons[horizon],
        )


def _figures(totals: SurvivalTotals, at: int, precision: Precision) -> SurvivalFigures:
    free, events = map(int, totals.class_patients[at])
    c_index = ends = slope = ratio = ratio_ends = None
    if pairs := totals.pairs[at]:
        exact, variance = totals.pairs_won[at] / pairs, totals.pairs_won_variance[at] / pairs**2
        found = Estimate(exact, *delong.interval(exact, variance, events))
        c_index, ends = found.rounded(precision(events), 1)
    if events:
        slope = calibration.slope(totals.slope_scores[at])
        slope = slope and to(SLOPE_STEPS * precision(events), slope, math.inf)
    if (in_time := totals.observed[at, 1]) >= FLOOR:
        sums = totals.observed[at, 0], totals.expected[at], totals.observed_variance[at]
        ratio, ratio_ends = observed_to_expected(*sums, in_time, precision(in_time))
    return SurvivalFigures(
        patients=free + events,
        rows=int(totals.rows[at]),
        events=events,
        pairs_per_row=float(to_digits(pairs)),
        c_index=c_index,
        c_index_interval=ends,
        observed_to_expected=ratio,
        observed_to_expected_interval=ratio_ends,
        calibration_slope=slope,
    )


def _shown_horizons(totals: SurvivalTotals) -> list[int]:
    """From the last back. Two risks would give the events between them, and so would the total."""
    by_then, shown = totals.bin_events[0].cumsum(), [-1]
    for at in reversed(range(len(by_then) - 1)):
        is_large = min(by_then[at], totals.bin_followed[0, at]) >= FLOOR
        if is_large and not has_few([by_then[shown[-1]] - by_then[at]]):
            shown.append(at)
    return sorted(shown[1:])


def _bands(totals: SurvivalTotals) -> tuple[list[int], list[int]]:
    """Where each band of bins starts, and the horizons at which all bands have enough patients.

    The bands are those of the latest horizon that allows the most.
    """
    by_then, followed = totals.bin_events[1:].cumsum(axis=1), totals.bin_followed[1:]
    latest_first = _shown_horizons(totals)[::-1]
    cuts = {
        at: merged_bins(np.column_stack([by_then[:, at], followed[:, at]])) for at in latest_first
    }
    best = max(cuts, key=lambda at: len(cuts[at]), default=None)
    if best is None or not (starts := cuts[best]):
        return [], []
    by_then, followed, shown = (
        *(np.add.reduceat(each, starts) for each in (by_then, followed)),
        [best],
    )
    for at in (at for at in latest_first if at != best):
        between = abs(by_then[:, shown] - by_then[:, [at]])
        if min(*by_then[:, at], *followed[:, at]) >= FLOOR and not has_few(between.flat):
            shown.append(at)
    return starts, sorted(shown)
