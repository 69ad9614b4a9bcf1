"""How far a model is from one site's test labels, as statistics that add over sites."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from safe_tui.models.tensors import Layout, Tensors
from safe_tui.models.wide_sums import LIMIT, from_words, to_words
from safe_tui.outcomes import calibration
from safe_tui.outcomes.floors import are_possible, sets_of
from safe_tui.outcomes.intervals import variance_about_mean, variance_of_sum
from safe_tui.outcomes.outcome import Sample
from safe_tui.outcomes.performance import BINS
from safe_tui.outcomes.rounding import Floats, in_eighths, to_digits

_COUNTS = ("patients", "rows", "outliers", "bin_rows", "bin_patients")
_MOST_OF_ONE = 0.65  # of the squares of all weights: one patient then has about 80% of their sum


@dataclass(frozen=True)
class NumberTotals:
    """The first axis runs over all rows, each subgroup, and the rows in none, or over the bins.

    Labels are scaled. A spread is a sum of squares about the site's own mean, so that no two large
    sums cancel, and a variance is that of a sum, by patient.
    """

    patients: Floats
    rows: Floats
    outliers: Floats
    """The sites that have drawn some in."""
    labels: Floats
    squared_means: Floats
    """Each row's square, were its label the site's mean."""
    label_spread: Floats
    predicted_spread: Floats
    error_trend: Floats
    """The sum of products of the error and the prediction, about their means."""
    errors: Floats
    absolute_errors: Floats
    squared_errors: Floats
    errors_variance: Floats
    absolute_errors_variance: Floats
    squared_errors_variance: Floats
    label_spread_variance: Floats
    unexplained_variance: Floats
    """Of the squared errors less the label's spread."""
    error_trend_variance: Floats
    weights: Floats
    """A patient's weight is their part of the squared errors and of the site's spread."""
    squared_weights: Floats
    bin_rows: Floats
    bin_patients: Floats
    bin_labels: Floats
    bin_predicted: Floats
    bin_labels_variance: Floats

    @classmethod
    def zeros(cls, subgroups: int) -> Self:
        names = (field.name for field in fields(cls))
        return cls(**{n: np.zeros(BINS if n.startswith("bin_") else subgroups + 2) for n in names})

    @classmethod
    def layout(cls, subgroups: int) -> Layout:
        sent = cls.zeros(subgroups)._in_words()
        return {name: (each.dtype.name, each.shape) for name, each in sent.items()}

    @classmethod
    def received(cls, total: Tensors) -> Self:
        return cls(**{n: t if n in _COUNTS else from_words(t) for n, t in total.items()})

    @classmethod
    def of(cls, sample: Sample, subgroups: Sequence[NDArray[np.bool_]]) -> Self:
        totals = cls.zeros(len(subgroups))
        for at, part in sets_of(sample, subgroups).items():
            totals._fill(at, part, float(sample.targets.mean()))
        totals._fill_bins(sample)
        return totals

    def _fill(self, at: int, sample: Sample, site_mean: float) -> None:
        labels, patients = sample.targets, sample.patients
        errors, predicted = sample.output[:, 0] - labels, _centred(sample.output[:, 0])
        spread, count = _centred(labels) ** 2, sample.count()
        self.patients[at], self.rows[at] = count, len(labels)
        self.labels[at], self.label_spread[at] = labels.sum(), spread.sum()
        self.squared_means[at] = self.labels[at] ** 2 / len(labels)
        for values, sums, variances in (
            (errors, self.errors, self.errors_variance),
            (abs(errors), self.absolute_errors, self.absolute_errors_variance),
            (errors**2, self.squared_errors, self.squared_errors_variance),
        ):
            sums[at], variances[at] = values.sum(), variance_about_mean(values, patients)
        self.label_spread_variance[at] = variance_about_mean(spread, patients)
        self.unexplained_variance[at] = variance_about_mean(errors**2 - spread, patients)
        self.predicted_spread[at] = squares = predicted @ predicted
        self.error_trend[at] = trend = predicted @ _centred(errors)
        left = _centred(errors) - (trend / squares if squares and count > 2 else 0) * predicted
        self.error_trend_variance[at] = variance_of_sum(predicted * left, patients, fitted=2)
        weights = np.bincount(patients, errors**2 + (labels - site_mean) ** 2)
        self.weights[at], self.squared_weights[at] = weights.sum(), weights @ weights

    def _fill_bins(self, sample: Sample) -> None:
        bins = calibration.quantile_bins(sample.output[:, 0], sample.patients)
        # A patient counts in one bin only, so that merged bins never overstate their patients.
        np.add.at(self.bin_patients, bins[np.unique(sample.patients, return_index=True)[1]], 1)
        for at in np.unique(bins):
            part = sample.take(bins == at)
            self.bin_rows[at] = len(part.targets)
            self.bin_labels[at], self.bin_predicted[at] = part.targets.sum(), part.output.sum()
            self.bin_labels_variance[at] = variance_about_mean(part.targets, part.patients)

    def to_send(self) -> Tensors:
        """Each sum is rounded to about an eighth of what one row adds to it."""
        error, label, predicted = (
            2.0 ** math.floor(math.log2(spread / self.rows[0]) / 2) if spread else 2.0**-64
            for spread in (self.squared_errors[0], self.label_spread[0], self.predicted_spread[0])
        )
        units = {
            **dict.fromkeys(("errors", "absolute_errors"), error),
            **dict.fromkeys(("labels", "bin_labels", "bin_predicted"), min(label, error)),
            "squared_errors": error**2,
            "label_spread": label**2,
            "predicted_spread": predicted**2,
            "error_trend": predicted * min(predicted, error),
        }
        sent = {name: to_digits(each) for name, each in vars(self).items()}
        sent |= {name: getattr(self, name) for name in _COUNTS}
        sent |= {name: in_eighths(getattr(self, name), unit) for name, unit in units.items()}
        # The interval of R squared rests on the small differences between these three.
        for name in ("squared_errors", "label_spread", "unexplained"):
            sent[f"{name}_variance"] = to_digits(getattr(self, f"{name}_variance"), 3)
        sent["squared_means"] = sent["labels"] ** 2 / np.maximum(self.rows, 1)
        return NumberTotals(**sent)._in_words()

    def _in_words(self) -> Tensors:
        return {
            name: each if name in _COUNTS else to_words(np.minimum(each, LIMIT / 2))
            for name, each in vars(self).items()
        }

    def between_sites(self, at: int) -> float:
        """The part of the labels' sum of squares that the sites' means explain."""
        between = self.squared_means[at] - self.labels[at] ** 2 / self.rows[at]
        return float(between) if between > 1e-14 * self.squared_means[at] else 0.0

    def is_spread_out(self, sets: list[int]) -> bool:
        """Whether no one patient makes up most of these sets' sums of squares."""
        return bool(
            self.squared_weights[sets].sum() <= _MOST_OF_ONE * self.weights[sets].sum() ** 2
        )

    def is_possible(self) -> bool:
        """Whether honest sites could have sent this. A careful lie passes."""
        signed = ("labels", "error_trend", "errors", "bin_labels", "bin_predicted")
        rows, squares = self.rows[:1], self.squared_errors[:1]
        at_most = (
            (self.patients, self.rows),
            (self.rows > 0, self.patients),
            (self.bin_patients, self.bin_rows),
            # These hold to within the rounding, which only a small subgroup's sums can feel.
            (abs(self.errors[:1]), self.absolute_errors[:1]),
            (self.absolute_errors[:1] ** 2, 1.1 * rows * squares),
            (self.labels[:1] ** 2, 1.001 * rows * self.squared_means[:1]),
        )
        return (
            are_possible(
                (getattr(self, name) for name in _COUNTS),
                (each for name, each in vars(self).items() if name not in signed),
                at_most,
            )
            and bool(self.bin_rows.sum() == rows[0])
            and bool(len(self.rows) == 2 or self.rows[1:].sum() == rows[0])
        )


def _centred(values: Floats) -> Floats:
    """Equal values give exact zeros."""
    shifted: Floats = values - values[0]
    return shifted - float(shifted.mean())
