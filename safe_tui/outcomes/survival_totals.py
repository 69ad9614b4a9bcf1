"""What a survival model does on one site's test rows, as statistics that add over sites."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from safe_tui.models.tensors import Layout, Tensors
from safe_tui.outcomes import calibration
from safe_tui.outcomes.concordance import concordance, risk_votes
from safe_tui.outcomes.floors import are_possible, sets_of
from safe_tui.outcomes.intervals import variance_of_events
from safe_tui.outcomes.kaplan_meier import observed_risks
from safe_tui.outcomes.outcome import Output, Sample
from safe_tui.outcomes.performance import BINS
from safe_tui.outcomes.rounding import LARGEST, SLACK, Floats, in_eighths, to_digits

_LEAST_HAZARD, _MOST_HAZARD = 1e-6, 30.0


@dataclass(frozen=True)
class SurvivalTotals:
    """The first axis runs over all rows, each subgroup, and the rows in none. No time is here.

    That of a `bin_` runs over all rows and then each bin, and its second over the horizons.
    """

    rows: Floats
    class_patients: Floats
    """Without any event, and with one."""
    pairs: Floats
    """Those that can be compared, over the number of rows. This is a site's weight."""
    pairs_won: Floats
    pairs_won_variance: Floats
    observed: Floats
    """Events by the last horizon, as rows and as patients."""
    expected: Floats
    observed_variance: Floats
    slope_scores: Floats
    bin_rows: Floats
    bin_events: Floats
    """Patients by the interval of their first event. One more interval lies past the horizons."""
    bin_followed: Floats
    """Patients who are known to be free of the event at the horizon."""
    bin_predicted: Floats
    bin_observed: Floats
    """The rows times their Kaplan-Meier risk."""
    bin_observed_variance: Floats

    @staticmethod
    def layout(horizons: int, subgroups: int) -> Layout:
        sets, names = subgroups + 2, [field.name for field in fields(SurvivalTotals)]
        shapes = {n: (BINS + 1, horizons) if n.startswith("bin_") else (sets,) for n in names}
        shapes |= dict.fromkeys(("class_patients", "observed"), (sets, 2))
        shapes |= {"bin_rows": (BINS + 1,), "bin_events": (BINS + 1, horizons + 1)}
        shapes |= {"slope_scores": (sets, len(calibration.SLOPES))}
        return {name: ("float64", shape) for name, shape in shapes.items()}

    @classmethod
    def zeros(cls, horizons: int, subgroups: int) -> Self:
        layout = cls.layout(horizons, subgroups)
        return cls(**{name: np.zeros(shape) for name, (_, shape) in layout.items()})

    @classmethod
    def of(cls, sample: Sample, horizons: Floats, subgroups: Sequence[NDArray[np.bool_]]) -> Self:
        totals = cls.zeros(len(horizons), len(subgroups))
        for at, part in sets_of(sample, subgroups).items():
            totals._fill(at, part, horizons)
        totals.fill_bins(sample, horizons, range(BINS))
        return totals

    def _fill(self, at: int, sample: Sample, horizons: Floats) -> None:
        times, is_event, rows = sample.targets[:, 0], sample.targets[:, 1] == 1, len(sample.targets)
        self.rows[at], events = rows, sample.count(is_event)
        self.class_patients[at] = sample.count() - events, events
        if found := concordance(sample):
            self.pairs[at] = pairs = found.pairs / rows
            self.pairs_won[at] = pairs * found.c_index
            self.pairs_won_variance[at] = pairs**2 * found.variance
        happened, expected = (
            is_event & (times <= horizons[-1]),
            _hazard(sample.output, horizons, times),
        )
        self.observed[at] = happened.sum(), sample.count(happened)
        self.expected[at] = expected.sum()
        self.observed_variance[at] = variance_of_events(happened, expected, sample.patients)
        index = np.log(np.maximum(_hazard(sample.output, horizons, horizons[-1]), _LEAST_HAZARD))
        self.slope_scores[at] = calibration.hazard_slope_scores(index, times, is_event)

    def fill_bins(self, sample: Sample, horizons: Floats, starts: Sequence[int]) -> None:
        """The bins of risk are merged into those that `starts` lists."""
        fine = calibration.quantile_bins(risk_votes(sample.output), sample.patients)
        bins = np.asarray(starts)[np.searchsorted(starts, fine, "right") - 1]
        times, is_event = sample.targets[:, 0], sample.targets[:, 1] == 1
        # A patient counts by one row only, so that merged bins never overstate their patients.
        order = np.lexsort((np.where(is_event, times, -times), ~is_event))
        is_counted = np.zeros(len(times), np.bool_)
        is_counted[order[np.unique(sample.patients[order], return_index=True)[1]]] = True
        for name, each in vars(self).items():
            each *= not name.startswith("bin_")
        for at, rows in enumerate((bins >= 0, *(bins == each for each in range(BINS)))):
            if rows.any():
                self._fill_bin(at, sample.take(rows), horizons, is_counted[rows])

    def _fill_bin(
        self, at: int, sample: Sample, horizons: Floats, is_counted: NDArray[np.bool_]
    ) -> None:
        (times, events), rows = sample.targets[is_counted].T, len(sample.targets)
        self.bin_rows[at] = rows
        np.add.at(self.bin_events[at], np.searchsorted(horizons, times[events == 1]), 1)
        self.bin_followed[at] = [
            np.count_nonzero((times > each) | ((times == each) & (events == 0)))
            for each in horizons
        ]
        risks, variances = observed_risks(sample, horizons)
        self.bin_observed[at], self.bin_observed_variance[at] = rows * risks, rows**2 * variances
        # Kaplan-Meier says nothing past the last follow-up, so the prediction stops there too.
        ends = np.where(risks < 1, np.minimum(horizons, sample.targets[:, 0].max()), horizons)
        self.bin_predicted[at] = [
            -np.expm1(-_hazard(sample.output, horizons, end)).sum() for end in ends
        ]

    def to_send(self) -> Tensors:
        sent: dict[str, Floats] = dict(vars(self))
        for name in ("expected", "slope_scores", "bin_predicted", "bin_observed"):
            sent[name] = in_eighths(sent[name])
        for name in ("pairs_won_variance", "observed_variance", "bin_observed_variance"):
            sent[name] = np.minimum(to_digits(sent[name]), LARGEST)
        return sent

    def is_possible(self) -> bool:
        """Whether honest sites could have sent this. A careful lie passes."""
        patients, bin_rows = self.class_patients.sum(axis=1), self.bin_rows[:, None]
        counts = self.rows, self.class_patients, self.observed, self.bin_rows, self.bin_events
        at_most = (
            (patients, self.rows),
            (self.rows > 0, patients),
            (self.pairs_won, self.pairs),
            (self.pairs, self.rows / 2),
            (self.pairs > 0, self.class_patients[:, 1]),
            (self.observed[:, 0], self.rows),
            (self.observed[:, 1], np.minimum(self.observed[:, 0], self.class_patients[:, 1])),
            (self.bin_events.cumsum(axis=1)[:, :-1] + self.bin_followed, bin_rows),
            (np.maximum(self.bin_predicted, self.bin_observed), bin_rows + SLACK),
        )
        amounts = (each for name, each in vars(self).items() if name != "slope_scores")
        return are_possible((*counts, self.bin_followed), amounts, at_most) and bool(
            self.bin_rows[0] == self.bin_rows[1:].sum() == self.rows[0]
            and (self.bin_events[0] == self.bin_events[1:].sum(axis=0)).all()
            and self.bin_events[0].sum() == self.class_patients[0, 1]
            and (len(self.rows) == 2 or self.rows[1:].sum() == self.rows[0])
        )


def _hazard(output: Output, horizons: Floats, times: Floats | float) -> Floats:
    """What the model has added up by these times, at a steady rate between horizons."""
    totals = -np.log(np.maximum(output, np.exp(-_MOST_HAZARD)))
    lengths = np.diff(horizons, prepend=0)
    exposure = np.clip((np.reshape(times, (-1, 1)) - (horizons - lengths)) / lengths, 0, 1)
    return np.asarray((np.diff(totals, prepend=0) * exposure).sum(axis=1))
