"""What a classifier does on one site's test rows, as statistics that add over sites."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from safe_tui.models.tensors import Layout, Tensors
from safe_tui.outcomes import calibration, delong
from safe_tui.outcomes.floors import are_possible, sets_of
from safe_tui.outcomes.intervals import variance_of_events
from safe_tui.outcomes.outcome import Sample
from safe_tui.outcomes.performance import BINS
from safe_tui.outcomes.rounding import LARGEST, SLACK, Floats, in_eighths, to_digits


@dataclass(frozen=True)
class Totals:
    """The first axis of each array runs over all rows, each subgroup, and the rows in none.

    An event is the second of two classes, or else that the likeliest class is right.
    """

    patients: Floats
    class_rows: Floats
    class_patients: Floats
    event_patients: Floats
    """Without the event, and with it."""
    right: Floats
    right_at_threshold: Floats
    """Of each of two classes."""
    side_patients: Floats
    """With a risk under the threshold, and from it up."""
    squared_error: Floats
    pairs: Floats
    """Of rows of different classes, over the number of rows. This is a site's weight."""
    pairs_won: Floats
    pairs_won_variance: Floats
    expected: Floats
    """The sum of the risks."""
    events_variance: Floats
    slope_scores: Floats
    bin_rows: Floats
    """The first axis of the last three runs over the bins."""
    bin_patients: Floats
    bin_risk: Floats

    @staticmethod
    def layout(classes: int, subgroups: int) -> Layout:
        sets = subgroups + 2
        shapes: dict[str, tuple[int, ...]] = {field.name: (sets,) for field in fields(Totals)}
        shapes |= dict.fromkeys(("class_rows", "class_patients"), (sets, classes))
        shapes |= dict.fromkeys(
            ("event_patients", "right_at_threshold", "side_patients"), (sets, 2)
        )
        shapes |= dict.fromkeys(("bin_rows", "bin_patients"), (BINS, 2))
        shapes |= {"slope_scores": (sets, len(calibration.SLOPES)), "bin_risk": (BINS,)}
        return {name: ("float64", shape) for name, shape in shapes.items()}

    @classmethod
    def zeros(cls, classes: int, subgroups: int) -> Self:
        layout = cls.layout(classes, subgroups)
        return cls(**{name: np.zeros(shape) for name, (_, shape) in layout.items()})

    @classmethod
    def of(cls, sample: Sample, threshold: float, subgroups: Sequence[NDArray[np.bool_]]) -> Self:
        totals = cls.zeros(sample.output.shape[1], len(subgroups))
        for at, part in sets_of(sample, subgroups).items():
            totals._fill(at, part, threshold)
        totals._fill_bins(sample)
        return totals

    def _fill(self, at: int, sample: Sample, threshold: float) -> None:
        targets, classes = sample.targets, sample.output.shape[1]
        risk, happened = _events(sample)
        counts = np.bincount(targets, minlength=classes)
        self.patients[at], self.class_rows[at] = sample.count(), counts
        self.class_patients[at] = [sample.count(targets == code) for code in range(classes)]
        self.event_patients[at] = sample.count(~happened), sample.count(happened)
        self.right[at] = np.count_nonzero(delong.votes(sample.output).argmax(axis=1) == targets)
        if classes == 2:
            flagged = risk >= threshold
            is_right = flagged == happened
            self.side_patients[at] = sample.count(~flagged), sample.count(flagged)
            self.right_at_threshold[at] = np.bincount(targets[is_right], minlength=2)
        self.squared_error[at] = squared_errors(sample).sum()
        if area := delong.area(sample):
            self.pairs[at] = pairs = pairs_per_row(counts)
            self.pairs_won[at] = pairs * area.auroc
            self.pairs_won_variance[at] = pairs**2 * area.variance
        self.expected[at] = risk.sum()
        self.events_variance[at] = variance_of_events(happened, risk, sample.patients)
        self.slope_scores[at] = calibration.slope_scores(risk, happened)

    def _fill_bins(self, sample: Sample) -> None:
        risk, happened = _events(sample)
        bins, outcome = calibration.quantile_bins(risk, sample.patients), happened.astype(np.int64)
        # A patient counts in one bin only, so that merged bins never overstate their patients.
        first = np.unique(2 * sample.patients + outcome, return_index=True)[1]
        np.add.at(self.bin_rows, (bins, outcome), 1)
        np.add.at(self.bin_patients, (bins[first], outcome[first]), 1)
        np.add.at(self.bin_risk, bins, risk)

    def to_send(self) -> Tensors:
        sent: dict[str, Floats] = dict(vars(self))
        for name in ("squared_error", "expected", "slope_scores", "bin_risk"):
            sent[name] = in_eighths(sent[name])
        for name in ("pairs_won_variance", "events_variance"):
            sent[name] = np.minimum(to_digits(sent[name]), LARGEST)
        return sent

    def is_possible(self) -> bool:
        """Whether honest sites could have sent this. A careful lie passes."""
        rows, class_rows = self.class_rows.sum(axis=1), self.class_rows
        counts = (
            *(self.patients, class_rows, self.class_patients, self.event_patients),
            *(self.right, self.right_at_threshold, self.side_patients, self.bin_rows),
            self.bin_patients,
        )
        reals = (
            self.squared_error,
            self.pairs_won,
            self.pairs_won_variance,
            self.bin_risk,
            self.expected,
            self.events_variance,
        )
        at_most = (
            (self.class_patients, class_rows),
            (class_rows > 0, self.class_patients),
            (self.class_patients.max(axis=1), self.patients),
            (self.patients, self.class_patients.sum(axis=1)),
            (self.event_patients.sum(axis=1), rows),
            (self.right, rows),
            (self.right_at_threshold, class_rows[:, :2]),
            (self.squared_error, rows * (1 if class_rows.shape[1] == 2 else 2) + SLACK),
            (self.pairs_won, self.pairs),
            (self.pairs, rows / 2),
            (self.pairs > 0, np.count_nonzero(class_rows, axis=1) > 1),
            (self.bin_patients, self.bin_rows),
            (self.bin_risk, self.bin_rows.sum(axis=1) + SLACK),
            (self.expected, rows + SLACK),
        )
        return are_possible(counts, reals, at_most) and bool(
            self.bin_rows.sum() == rows[0]
            and (len(rows) == 2 or (class_rows[1:].sum(axis=0) == class_rows[0]).all())
        )


def pairs_per_row(class_rows: NDArray[np.int64]) -> float:
    rows = int(class_rows.sum())
    return (rows**2 - int(class_rows @ class_rows)) / (2 * rows)


def squared_errors(sample: Sample) -> Floats:
    """Of each row: of the second of two classes, or else added over the classes."""
    classes = sample.output.shape[1]
    errors: Floats = np.square(sample.output - np.eye(classes)[sample.targets]).sum(axis=1)
    return errors / 2 if classes == 2 else errors


def _events(sample: Sample) -> tuple[Floats, NDArray[np.bool_]]:
    if sample.output.shape[1] == 2:
        return sample.output[:, 1], sample.targets == 1
    return sample.output.max(axis=1), delong.votes(sample.output).argmax(axis=1) == sample.targets
