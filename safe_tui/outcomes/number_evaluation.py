"""Which of a number's figures may be published, and how finely. None rests on few patients."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import ValidationError

from safe_tui.findings import FLOOR
from safe_tui.models.tensors import Layout, Tensors
from safe_tui.outcomes.delong import Z
from safe_tui.outcomes.evaluation import Evaluation, Pooled, Subgroups, Words
from safe_tui.outcomes.figures import MOST_SLOPE, Figures, NumberFigures
from safe_tui.outcomes.floors import has_few, merged_bins, shown_subgroups
from safe_tui.outcomes.intervals import around, around_log, difference, margin, variance_about_mean
from safe_tui.outcomes.number_totals import NumberTotals
from safe_tui.outcomes.outcome import Sample
from safe_tui.outcomes.outliers import drawn_in
from safe_tui.outcomes.performance import Bin, Difference, Measure, Performance, Subgroup
from safe_tui.outcomes.rounding import FINEST, SLOPE_STEPS, Estimate, decimals_of, round_step, to

REACH = 1e6
"""In the label's scales. Nothing counts as farther off, so that every sum stays in range."""
LEAST_VARIANCE = REACH**-4
"""Labels that vary less have no R squared."""
_STEPS_IN_RMSE = 500


@dataclass(frozen=True)
class NumberEvaluation(Evaluation[NumberFigures]):
    label: str
    centre: float
    scale: float
    is_risk = False

    def layout(self, subgroups: int) -> Layout:
        return NumberTotals.layout(subgroups)

    def totals(self, sample: Sample, subgroups: Subgroups) -> Tensors:
        return self._judges_totals(sample, subgroups).to_send()

    def of_judge(self, sample: Sample) -> NumberFigures | None:
        if sample.count() < FLOOR:
            return None
        return self._figures(self._judges_totals(sample, {}), 0, is_coarse=True)

    def of_test_set(self, sample: Sample, subgroups: Subgroups) -> Performance | None:
        if sample.count() < FLOOR:
            return None
        totals = NumberTotals.of(self._scaled(sample), list(subgroups.values()))
        return self._performance(totals, list(subgroups))

    def pool(
        self, total: Tensors, subgroups: Sequence[str], reported: Sequence[NumberFigures], rows: int
    ) -> Pooled:
        totals = NumberTotals.received(total)
        patients = totals.patients[0] - sum(each.patients for each in reported)
        other_rows = totals.rows[0] - sum(each.rows for each in reported)
        if not (totals.is_possible() and 0 <= patients <= other_rows and totals.rows[0] <= rows):
            return Pooled(None, None, "inconsistent")
        if not totals.patients[0] or has_few([patients]):
            return Pooled(None, None, "few-patients")
        try:
            found = self._performance(totals, subgroups)
        except ValidationError:
            return Pooled(None, None, "inconsistent")
        if not other_rows and not self._agrees(totals, reported):
            return Pooled(None, None, "inconsistent")
        return Pooled(found, None, None)

    def _agrees(self, totals: NumberTotals, reported: Sequence[NumberFigures]) -> bool:
        """The labels' mean and spread set the baseline of the shares, so they are checked too."""
        known, rows = self._implied_by(reported), totals.rows[0]
        spreads = [each.label_spread[0] + each.between_sites(0) for each in (totals, known)]
        ours, theirs = (
            np.array(
                [math.sqrt(e.squared_errors[0] / rows), math.sqrt(s / rows), e.labels[0] / rows]
            )
            for e, s in zip((totals, known), spreads, strict=True)
        )
        slack = np.sqrt(len(reported) / rows) * theirs[[0, 1, 1]] + self._finest(*theirs[:2])
        return bool((abs(ours - theirs) <= slack).all())

    def of_reports(self, reported: Sequence[NumberFigures]) -> Performance | None:
        if not reported:
            return None
        try:
            overall = self._figures(self._implied_by(reported), 0)
        except ValidationError:  # only false reports lead out of range
            return None
        return Performance(overall=overall.model_copy(update={"r2_interval": None}))

    def _implied_by(self, reported: Sequence[NumberFigures]) -> NumberTotals:
        known = NumberTotals.zeros(0)

        def scaled(figure: float) -> float:
            return min(max(figure / self.scale, -2 * REACH), 2 * REACH)

        def variance(rows: float, ends: tuple[float, float]) -> float:
            return (rows * scaled(ends[1] - ends[0]) / (2 * Z)) ** 2

        for each in reported:
            rows, mean, rmse = each.rows, scaled(each.mean - self.centre), scaled(each.rmse)
            known.patients[0] += each.patients
            known.rows[0] += rows
            known.outliers[0] += each.has_outliers
            known.labels[0] += rows * mean
            known.squared_means[0] += rows * mean**2
            known.label_spread[0] += rows * scaled(each.deviation) ** 2
            known.errors[0] += rows * scaled(each.mean_error)
            known.absolute_errors[0] += rows * scaled(each.mae)
            known.squared_errors[0] += rows * rmse**2
            known.errors_variance[0] += variance(rows, each.mean_error_interval)
            known.absolute_errors_variance[0] += variance(rows, each.mae_interval)
            known.squared_errors_variance[0] += variance(2 * rmse * rows, each.rmse_interval)
        return known

    def compare(self, first: Sample, second: Sample) -> Difference | None:
        if (patients := first.count()) < FLOOR:
            return None
        one, other = (
            np.square(s.output[:, 0] - s.targets) for s in map(self._scaled, (first, second))
        )
        rmses = [math.sqrt(each.mean()) for each in (one, other)]
        # The difference of two roots is that of the squares, over the sum of the roots.
        gains = self.scale * (other - one) / (sum(rmses) or 1)
        variance = variance_about_mean(gains, first.patients) / len(gains) ** 2
        decimals = decimals_of(self.scale * self._finest(*rmses))
        return difference("RMSE", float(gains.mean()), variance, patients, decimals)

    def accepts(self, figures: Figures) -> bool:
        return isinstance(figures, NumberFigures)

    def measures(self, figures: NumberFigures) -> list[Measure]:
        units = {"decimals": figures.decimals}

        def measure(key: str, title: str, meaning: str, **more: Any) -> Measure:
            found = getattr(figures, key), getattr(figures, f"{key}_interval")
            return Measure(key, title, meaning, *found, **more)

        return [
            measure(
                "rmse",
                "RMSE",
                "RMSE is the root mean squared error, in the outcome's units, so lower is better.",
                knowing_nothing=figures.deviation,
                **units,
            ),
            measure(
                "mae",
                "mean absolute error",
                "The mean absolute error is how far off a prediction is on average.",
                **units,
            ),
            measure(
                "r2",
                "R squared",
                "R squared is the part of the outcome's variance that the model explains.",
                knowing_nothing=0.0,
            ),
            measure(
                "mean_error",
                "mean error",
                "The mean error is above 0 where the predictions are too high on average.",
                ideal=0.0,
                **units,
            ),
            measure(
                "calibration_slope",
                "calibration slope",
                "A calibration slope under 1 means that the predictions are too extreme, and over "
                "1 too timid.",
                ideal=1.0,
                decimals=2,
            ),
        ]

    def point_decimals(self, overall: NumberFigures) -> int:
        return overall.decimals

    @property
    def words(self) -> Words:
        return Words(
            legend=f"To know nothing is to give every patient the mean {self.label} of the set.",
            quantity=self.label,
            bands=(
                f"Each point is the mean of a band of {FLOOR} patients or more with like "
                "predictions. On the diagonal, predictions come true."
            ),
            too_few=f"there are fewer than {FLOOR} test patients",
            within_sites="The calibration slope compares patients within a site.",
        )

    def notes(self, sets: Sequence[NumberFigures], found: Performance | None) -> Iterator[str]:
        if any(each.has_outliers for each in sets):
            yield (
                "A judge had a few labels or predictions far beyond all its others, which its "
                "figures would have given away. They count as less extreme, so the true errors may "
                "be larger."
            )

    def _scaled(self, sample: Sample) -> Sample:
        output, labels = (
            np.clip((each - self.centre) / self.scale, -REACH, REACH)
            for each in (sample.output, sample.targets)
        )
        return Sample(output, labels, sample.patients)

    def _judges_totals(self, sample: Sample, subgroups: Subgroups) -> NumberTotals:
        given, patients = self._scaled(sample), sample.patients
        output, labels = (drawn_in(each, patients) for each in (given.output[:, 0], given.targets))
        totals = NumberTotals.of(Sample(output[:, None], labels, patients), [*subgroups.values()])
        totals.outliers[:] = (output != given.output[:, 0]).any() or (labels != given.targets).any()
        return totals

    def _finest(self, rmse: float, other: float) -> float:
        """In scales: a power of ten in the label's units, which gives RMSE 3 or 4 digits."""
        size = self.scale * max(rmse, 1e-3 * other, 1 / REACH) / _STEPS_IN_RMSE
        return 10.0 ** math.floor(math.log10(size)) / self.scale

    def _figures(self, totals: NumberTotals, at: int, *, is_coarse: bool = False) -> NumberFigures:
        """A judge's own are rounded to under half of what is usual for their standard error."""
        rows, patients, squares = totals.rows[at], totals.patients[at], totals.squared_errors[at]
        spread = totals.label_spread[at] + totals.between_sites(at)
        rmse, deviation = math.sqrt(squares / rows), math.sqrt(spread / rows)
        finest = self.scale * self._finest(rmse, deviation)
        part = is_coarse / (2 * math.sqrt(2 * patients))
        step, label_step = (round_step(part * self.scale * s, finest) for s in (rmse, deviation))

        def mean(sums: float, variance: float) -> tuple[float, float]:
            return self.scale * sums / rows, self.scale * margin(variance, patients) / rows

        squared = around_log(squares, margin(totals.squared_errors_variance[at], patients))
        absolute = mean(totals.absolute_errors[at], totals.absolute_errors_variance[at])
        estimates = {
            "rmse": (Estimate(*(self.scale * math.sqrt(each / rows) for each in squared)), step),
            "mae": (around_log(*absolute), step),
            "mean_error": (around(*mean(totals.errors[at], totals.errors_variance[at])), step),
            "r2": (_explained(totals, at), round_step(part, FINEST)),
            "calibration_slope": (_slope(totals, at), round_step(2 * part, SLOPE_STEPS * FINEST)),
        }
        found: dict[str, Any] = {}
        for key, (estimate, own_step) in estimates.items():
            found[key], found[f"{key}_interval"] = (
                estimate.rounded(own_step) if estimate else (None, None)
            )
        return NumberFigures(
            patients=int(patients),
            rows=int(rows),
            mean=to(label_step, self.centre + self.scale * totals.labels[at] / rows, math.inf),
            deviation=to(label_step, self.scale * deviation, math.inf),
            decimals=decimals_of(step),
            has_outliers=bool(totals.outliers[at]),
            **found,
        )

    def _performance(self, totals: NumberTotals, names: Sequence[str]) -> Performance:
        overall = self._figures(totals, 0)
        shown = shown_subgroups(totals.patients[:, None], totals.is_spread_out)
        return Performance(
            overall=overall,
            subgroups=tuple(
                Subgroup(name=names[at - 1], figures=self._figures(totals, at)) for at in shown
            ),
            calibration=tuple(self._curve(totals, 10.0**-overall.decimals)),
        )

    def _curve(self, totals: NumberTotals, step: float) -> Iterator[Bin]:
        if not (starts := merged_bins(totals.bin_patients[:, None])):
            return
        sums = totals.bin_rows, totals.bin_patients, totals.bin_predicted, totals.bin_labels
        merged = np.add.reduceat(np.column_stack([*sums, totals.bin_labels_variance]), starts)
        for rows, patients, predicted, labels, variance in merged.tolist():
            mean = self.centre + self.scale * labels / rows
            observed, ends = around(mean, self.scale * margin(variance, patients) / rows).rounded(
                step
            )
            expected = to(step, self.centre + self.scale * predicted / rows, math.inf)
            yield Bin(rows=int(rows), predicted=expected, observed=observed, interval=ends)


def _explained(totals: NumberTotals, at: int) -> Estimate | None:
    """R squared, from the ratio of two sums by the delta method."""
    within, between = totals.label_spread[at], totals.between_sites(at)
    if (spread := within + between) < LEAST_VARIANCE * totals.rows[at]:
        return None
    left = totals.squared_errors[at] / spread
    of_errors, of_spread = totals.squared_errors_variance[at], totals.label_spread_variance[at]
    variance = (1 - left) * (of_errors - left * of_spread) + left * totals.unexplained_variance[at]
    variance = max(variance, (math.sqrt(of_errors) - left * math.sqrt(of_spread)) ** 2)
    variance += 4 * left**2 * between * within / totals.patients[at]  # the sites' means vary too
    _, least, most = around_log(left, margin(variance, totals.patients[at]) / spread)
    return Estimate(1 - left, 1 - most, 1 - least)


def _slope(totals: NumberTotals, at: int) -> Estimate | None:
    """Of the label on the prediction, with an intercept for each site."""
    spread, trend = totals.predicted_spread[at], totals.error_trend[at]
    if not abs(spread - trend) < (MOST_SLOPE - 1) * spread:
        return None
    reach = margin(totals.error_trend_variance[at], totals.patients[at])
    return around(1 - trend / spread, reach / spread)
