"""Which of a classifier's figures may be published, and how finely. None rests on few patients."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from safe_tui.findings import FLOOR
from safe_tui.models.tensors import Layout, Tensors
from safe_tui.outcomes import calibration, delong
from safe_tui.outcomes.calibration import Floats
from safe_tui.outcomes.class_totals import Totals, pairs_per_row, squared_errors
from safe_tui.outcomes.evaluation import Evaluation, Pooled, Subgroups
from safe_tui.outcomes.outcome import Sample
from safe_tui.outcomes.performance import (
    MOST_SUBGROUPS,
    Difference,
    Figures,
    Performance,
    Subgroup,
)

DECIMALS = 3
_FINEST = 10.0**-DECIMALS
_SLOPE_STEPS = 10  # a slope is so many times less certain than a proportion, roughly

Precision = Callable[[float], float]
"""The step to which a proportion among so many patients is rounded."""


@dataclass(frozen=True)
class ClassEvaluation(Evaluation):
    classes: int
    threshold: float

    def layout(self, subgroups: int) -> Layout:
        return Totals.layout(self.classes, subgroups)

    def totals(self, sample: Sample, subgroups: Subgroups) -> Tensors:
        return Totals.of(sample, self.threshold, list(subgroups.values())).to_send()

    def of_judge(self, sample: Sample) -> Figures | None:
        totals = Totals.of(sample, self.threshold, [])
        is_enough = _is_enough(totals.class_patients[0])
        return _figures(totals, 0, _sampling_step) if is_enough else None

    def of_test_set(self, sample: Sample, subgroups: Subgroups) -> Performance | None:
        totals = Totals.of(sample, self.threshold, list(subgroups.values()))
        is_enough = _is_enough(totals.class_patients[0])
        return _performance(totals, list(subgroups)) if is_enough else None

    def pool(
        self, total: Tensors, subgroups: Sequence[str], reported: Sequence[Figures], rows: int
    ) -> Pooled:
        totals = Totals(**total)
        known = self._implied_by(reported)
        patients = totals.class_patients[0] - known.class_patients[0]
        other_rows = totals.class_rows[0] - known.class_rows[0]
        adds_up = (patients >= 0).all() and (other_rows >= patients).all()
        if not (totals.is_possible() and adds_up and totals.class_rows[0].sum() <= rows):
            return Pooled(None, None, "inconsistent")
        if not totals.patients[0]:
            return Pooled(None, None, "few-patients")
        if _has_few(patients):  # the reports' counts are public, so it is the rest that must hide
            classes = known.class_rows[0] + _disguised(patients, other_rows)
            return Pooled(None, _counts(classes), "few-patients")
        return Pooled(_performance(totals, subgroups), _counts(totals.class_rows[0]), None)

    def of_reports(self, reported: Sequence[Figures]) -> Performance | None:
        if not reported:
            return None
        overall = _figures(self._implied_by(reported), 0, _finest)
        return Performance(overall=_agreed(overall, reported))

    def _implied_by(self, reported: Sequence[Figures]) -> Totals:
        known = Totals.zeros(self.classes, 0)
        for each in reported:
            known.patients[0] += each.patients
            known.class_rows[0] += each.class_rows
            known.class_patients[0] += each.class_patients
            known.right[0] += each.accuracy * each.rows
            known.squared_error[0] += each.brier * each.rows
            parts = each.specificity or 0, each.sensitivity or 0
            known.right_at_threshold[0] += np.multiply(parts, each.class_rows[:2])
            if each.auroc is not None and (ends := each.auroc_interval):
                pairs = pairs_per_row(np.array(each.class_rows))
                known.pairs[0] += pairs
                known.pairs_won[0] += pairs * each.auroc
                known.pairs_won_variance[0] += (pairs * (ends[1] - ends[0]) / (2 * delong.Z)) ** 2
        return known

    def compare(self, first: Sample, second: Sample) -> Difference | None:
        """By AUROC. With more classes, few sites have enough of each, so by the Brier score."""
        from scipy.special import stdtrit

        if self.classes == 2:
            title, patients = "AUROC", min(first.count(first.targets == code) for code in (0, 1))
        else:
            title, patients = "Brier score", first.count()
        if patients < FLOOR:
            return None
        if self.classes == 2:
            one, other = delong.area(first), delong.area(second)
            assert one and other
            gain, influence = one.auroc - other.auroc, one.influence - other.influence
        else:
            gains = squared_errors(second) - squared_errors(first)
            gain = float(gains.mean())
            influence = np.bincount(first.patients, gains - gain) / len(gains)
            influence /= math.sqrt(1 - 1 / patients)
        margin = stdtrit(patients - 1, 0.975) * math.sqrt(influence @ influence)
        return Difference(title=title, gain=gain, interval=(gain - margin, gain + margin))


def _has_few(patients: Sequence[int] | Floats) -> bool:
    return any(0 < count < FLOOR for count in patients)


def _is_enough(class_patients: Floats) -> bool:
    return bool(class_patients.any()) and not _has_few(class_patients)


def _counts(counts: Floats) -> tuple[int, ...]:
    return tuple(map(int, counts))


def _finest(patients: float) -> float:
    return _FINEST


def _sampling_step(patients: float) -> float:
    """The round step just under half the standard error of a proportion of one half."""
    steps = (each * 10.0**-power for power in range(1, DECIMALS + 1) for each in (5, 2, 1))
    return next((step for step in steps if step <= 0.25 / math.sqrt(patients)), _FINEST)


def _to(step: float, figure: float, most: float = 1, how: Callable[[float], int] = round) -> float:
    return min(round(how(figure / step) * step, DECIMALS) + 0.0, most)


def _figures(totals: Totals, at: int, precision: Precision) -> Figures:
    class_rows, class_patients = totals.class_rows[at], totals.class_patients[at]
    rows, step = class_rows.sum(), precision(totals.patients[at])
    auroc = ends = slope = None
    if pairs := totals.pairs[at]:
        rarer = int(class_patients[class_patients > 0].min())
        exact, variance = totals.pairs_won[at] / pairs, totals.pairs_won_variance[at] / pairs**2
        (low, high), coarse = delong.interval(exact, variance, rarer), precision(rarer)
        auroc = _to(coarse, exact)
        ends = _to(coarse, low, how=math.floor), _to(coarse, high, how=math.ceil)
    if (events := totals.event_patients[at].min()) >= FLOOR:
        slope = calibration.slope(totals.slope_scores[at])
        slope = slope and _to(_SLOPE_STEPS * precision(events), slope, math.inf)
    # With the class counts, these two would give the outcomes of the few on one side.
    has_sides = len(class_rows) == 2 and not _has_few(totals.side_patients[at])
    specificity, sensitivity = (
        _to(precision(class_patients[code]), totals.right_at_threshold[at, code] / class_rows[code])
        if has_sides and class_rows[code]
        else None
        for code in (0, 1)
    )
    return Figures(
        patients=int(totals.patients[at]),
        class_rows=_counts(class_rows),
        class_patients=_counts(class_patients),
        auroc=auroc,
        auroc_interval=ends,
        sensitivity=sensitivity,
        specificity=specificity,
        accuracy=_to(step, totals.right[at] / rows),
        brier=_to(step, totals.squared_error[at] / rows, 2),
        calibration_slope=slope,
    )


def _agreed(pooled: Figures, reported: Sequence[Figures]) -> Figures:
    """Without the figures at the threshold that some judge has kept back."""
    lacking = {
        name: None
        for code, name in enumerate(("specificity", "sensitivity"))
        if any(each.class_rows[code] and getattr(each, name) is None for each in reported)
    }
    return pooled.model_copy(update=lacking)


def _performance(totals: Totals, names: Sequence[str]) -> Performance:
    shown = _shown_subgroups(totals.class_patients)
    return Performance(
        overall=_figures(totals, 0, _finest),
        subgroups=tuple(
            Subgroup(name=names[at - 1], figures=_figures(totals, at, _finest)) for at in shown
        ),
        calibration=calibration.curve(
            totals.bin_rows, totals.bin_patients, totals.bin_risk, DECIMALS
        ),
    )


def _shown_subgroups(class_patients: NDArray[np.float64]) -> list[int]:
    """The largest that have enough patients, and leave enough for the rest by subtraction."""
    sets = range(1, len(class_patients))
    shown = [at for at in sets[:-1] if _is_enough(class_patients[at])]
    shown = sorted(shown, key=lambda at: -class_patients[at].sum())[:MOST_SUBGROUPS]
    while shown:
        # A patient's rows may lie in several subgroups, so these are the fewest in the rest.
        largest = class_patients[[at for at in sets if at not in shown]].max(axis=0)
        if not _has_few(np.maximum(largest, class_patients[0] - class_patients[shown].sum(axis=0))):
            break
        shown.pop()
    return sorted(shown)


def _disguised(patients: Floats, rows: Floats) -> Floats:
    """Rare classes raised at the cost of the largest, since the number of all rows is known."""
    is_rare = (patients > 0) & (patients < FLOOR)
    counts = np.where(is_rare, FLOOR, rows)
    if not is_rare[largest := patients.argmax()]:
        counts[largest] = max(counts[largest] - (counts.sum() - rows.sum()), FLOOR)
    return counts
