"""Cox regression with Efron's ties. Each site is a stratum, so no event's time leaves it."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.findings import FLOOR
from safe_tui.regression.family import Derivatives, Family, Need, cross
from safe_tui.regression.terms import Floats, Rows

_PARTS = 4
"""Of the time up to each horizon. Early deaths would bias a hazard that is constant over it all."""


class Cox(Family):
    title = "Cox regression"
    measure = "hazard ratio"
    has_intercept = False
    corrects_sandwich = False

    @property
    def reading(self) -> str:
        return (
            f"The hazard is that of “{self.schema.class_names[1]}” in {self.schema.label}, over "
            f"the time in {self.schema.time}. Each hazard ratio is adjusted for the other "
            "predictors. The model is stratified by site, and handles ties by Efron's method."
        )

    @property
    def needs(self) -> list[Need]:
        last, more = self.schema.horizons[-1], "Draft the study again with more patients."
        return [
            Need(lambda targets: targets[:, 1] == 1, "had the event", more),
            Need(
                lambda targets: targets[:, 0] >= last,
                f"were followed until the horizon {last:g}, so survival then would be a guess",
                "Draft the study again with earlier data.horizons.",
            ),
        ]

    def likelihood(self, matrix: Floats, targets: NDArray[Any], coefficients: Floats) -> float:
        sets = _RiskSets(matrix, targets, coefficients[0])
        return float((sets.predictor[sets.events] - np.log(sets.totals)).sum())

    def derivatives(
        self, matrix: Floats, targets: NDArray[Any], coefficients: Floats
    ) -> Derivatives:
        sets = _RiskSets(matrix, targets, coefficients[0])
        expected, own = sets.risks * sets.accrued(1 / sets.totals[:, None])[:, 0], sets.centred
        gradient = own[sets.events].sum(axis=0) - expected @ own
        return Derivatives(gradient, cross(own, expected) - sets.means.T @ sets.means)

    def scores(self, matrix: Floats, targets: NDArray[Any], coefficients: Floats) -> Floats:
        """The score residuals of Therneau and Grambsch (2000, section 4.5)."""
        sets = _RiskSets(matrix, targets, coefficients[0])
        hazards, own = 1 / sets.totals[:, None], sets.centred
        scores: Floats = sets.accrued(sets.means * hazards) - own * sets.accrued(hazards)
        scores *= sets.risks[:, None]
        scores[sets.events] += own[sets.events] - sets.over_ties(sets.means) / sets.ties[:, None]
        return scores

    @cached_property
    def _edges(self) -> Floats:
        ends = pairwise((0, *self.schema.horizons))
        return np.concatenate([[0], *(np.linspace(*each, _PARTS + 1)[1:] for each in ends)])

    @property
    def baseline_shape(self) -> tuple[int, ...]:
        return 3, len(self._edges)

    def baseline_sums(self, rows: Rows, predictor: Floats) -> Floats:
        """For each part, and the time after the last: events, their patients, and time at risk."""
        (times, happened), edges, risks = rows.targets.T, self._edges, np.exp(predictor[:, 0])
        events = np.flatnonzero(happened)
        parts = np.searchsorted(edges[1:], times[events])
        first = np.unique(rows.patients[events], return_index=True)[1]
        at_risk = [risks @ (np.clip(times, *ends) - ends[0]) for ends in pairwise((*edges, np.inf))]
        counts = (np.bincount(each, minlength=len(edges)) for each in (parts, parts[first]))
        return np.array([*counts, np.divide(at_risk, edges[-1])])

    def outputs(self, equations: Floats, baseline: Floats) -> Floats:
        """Neighbouring parts share one hazard until it rests on enough events."""
        events, patients, at_risk = baseline
        starts, end = [0], 0
        for end in range(1, len(events) + 1):
            if patients[starts[-1] : end].sum() >= FLOOR and at_risk[starts[-1] : end].sum() > 0:
                starts.append(end)
        if (rest := starts.pop()) == len(events) - 1:  # only the time after the last horizon
            end = rest
        starts = starts or [0]
        totals = (np.add.reduceat(each[:end], starts) for each in (events, at_risk))
        rates = np.repeat(np.divide(*totals), np.diff([*starts, end]))[: len(events) - 1]
        hazards = (rates * np.diff(self._edges) / self._edges[-1]).reshape(-1, _PARTS).sum(axis=1)
        layer = equations.repeat(len(hazards), axis=0)
        layer[:, 0] += np.log(hazards)
        return layer


class _RiskSets:
    """A site's events in order of time, each with those who were still at risk.

    Of d tied events, the k-th finds the others gone by the part k / d.
    """

    def __init__(self, matrix: Floats, targets: NDArray[Any], coefficients: Floats) -> None:
        self._times = times = targets[:, 0]
        self.centred = matrix - matrix.mean(axis=0)  # a stratum's own mean changes no result
        self.predictor = self.centred @ coefficients
        self.predictor -= self.predictor.max()
        self.risks = np.exp(self.predictor)
        self._order = order = np.argsort(times, kind="stable")
        self.events = order[targets[order, 1] == 1]
        _, self._starts, self._tie, sizes = np.unique(
            times[self.events], return_index=True, return_inverse=True, return_counts=True
        )
        self.ties = sizes[self._tie]
        self._gone = ((np.arange(len(self.events)) - self._starts[self._tie]) / self.ties)[:, None]
        self.totals = self._at_risk(self.risks[:, None])[:, 0]

    @cached_property
    def means(self) -> Floats:
        """For each event, of the columns over those at risk, weighted by their risks."""
        return self._at_risk(self.centred * self.risks[:, None]) / self.totals[:, None]

    def over_ties(self, by_event: Floats) -> Floats:
        """For each event, the sum over the events at its time."""
        return np.add.reduceat(by_event, self._starts)[self._tie]

    def _at_risk(self, by_row: Floats) -> Floats:
        later = len(by_row) - np.searchsorted(self._times[self._order], self._times[self.events])
        from_the_end = by_row[self._order[::-1]].cumsum(axis=0)
        gone = self._gone * self.over_ties(by_row[self.events])
        return np.asarray(from_the_end[later - 1] - gone)

    def accrued(self, by_event: Floats) -> Floats:
        """For each row, the sum over the events for which it was at risk."""
        seen = np.searchsorted(self._times[self.events], self._times, "right")
        total: Floats = np.pad(by_event.cumsum(axis=0), [(1, 0), (0, 0)])[seen]
        total[self.events] -= self.over_ties(self._gone * by_event)
        return total
