"""The area under the ROC curve: of class 1 for two classes, else the mean of one against rest."""

from fractions import Fraction
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from safe_tui.valuation.engines.job import Job
from safe_tui.valuation.engines.pair_counting import CountPairs, DirectPairs, direct_seconds
from safe_tui.valuation.engines.pairing import Pairing
from safe_tui.valuation.engines.ranking import leads_tiler
from safe_tui.valuation.game import Members, Players
from safe_tui.valuation.limits import DEFAULT_PARTNERS, MAX_NARROW_SITES
from safe_tui.valuation.metrics.metric import Number, RowMetric, SumMetric, Tiler

Floats = NDArray[np.float64]

_NARROW_PLAYERS = 126  # twice the summed votes of this many fit uint32, which sorts fastest
_LEAST_PATIENTS = 10  # in each of two classes, for any evidence
_EVIDENCE_PAIRS = 10**6  # past this many, partners stand in for all pairs in the evidence
_SMALL_SITES, _SMALL_SECONDS = 14, 0.5


class Auroc(SumMetric, RowMetric):
    """Each part is twice the Mann-Whitney count of one class against the rest, on its pairs.

    A mean over pairs is no mean over rows. What it gives for a row is a pseudo-value: those have
    the same mean, and vary over test sets as it does. That leads to DeLong's variance.
    """

    name = "auroc"
    title = "AUROC"
    compares_pairs = True
    counted_sites = MAX_NARROW_SITES
    empty = Fraction(1, 2)
    cell_seconds = 1.5e-8

    def __init__(self, players: Players, partners: int | None = None, seed: int = 0) -> None:
        super().__init__(players)
        counts = players.class_counts.tolist()
        asked = [1] if players.n_classes == 2 else range(players.n_classes)
        self.classes = [c for c in asked if 0 < counts[c] < players.n_rows]
        self.pairings = [Pairing.of(players.labels == c, partners, seed) for c in self.classes]
        self.partners = None if all(each.is_complete for each in self.pairings) else partners
        self._seed, pairs = seed, [len(pairing) for pairing in self.pairings]
        self._n_pairs = sum(pairs)
        # A test set of one class ranks nothing, so every coalition scores a half.
        self.part_weights = tuple(Fraction(1, 2 * len(pairs) * p) for p in pairs) or (self.empty,)

    def with_partners(self, partners: int, seed: int) -> Self:
        return type(self)(self.players, partners, seed)

    def _needed_votes(self) -> NDArray[np.int32]:
        return self.players.votes[:, :, self.classes].transpose(0, 2, 1)

    def _parts(self, members: Members) -> NDArray[np.int64]:
        if not self.classes:
            return np.ones((len(members), 1), np.int64)
        sums, parts = self._sums(members), []
        places = np.arange(self.players.n_rows, dtype=np.float64)
        kind = np.uint32 if len(self.players) <= _NARROW_PLAYERS else np.int64
        for part, (label, pairing) in enumerate(zip(self.classes, self.pairings, strict=True)):
            if not pairing.is_complete:
                parts.append(len(pairing) + pairing.leads(sums[:, part].astype(kind)))
                continue
            positive = self.players.labels == label
            # The lowest bit marks positives. Sorting with it set puts them after the negatives
            # that they tie with, and with it flipped before: the two rank sums add to the count.
            keys = 2 * sums[:, part].astype(kind) + positive.astype(kind)
            marks = (np.sort(keys, axis=1) & 1) + (~np.sort(keys ^ 1, axis=1) & 1)
            ranks = (marks.astype(np.float64) @ places).astype(np.int64)
            parts.append(ranks - positive.sum() * (positive.sum() - 1))
        return np.stack(parts, axis=1)

    def prevalence(self) -> Number:
        return self.empty

    def seconds_per_coalition(self) -> float:
        return super().seconds_per_coalition() + (5e-10 * self._n_pairs if self.partners else 0)

    def exact_job(self) -> Job:
        return CountPairs(self)

    def tiler(self) -> Tiler:
        plain = super().tiler()
        if self.partners or not self.classes:
            return plain
        ranking = leads_tiler([self.players.votes[:, :, c] for c in self.classes], self.pairings)
        return ranking if ranking.seconds < plain.seconds else plain

    def shortcut(self) -> Job | None:
        n = len(self.players)
        is_small = n <= _SMALL_SITES and self._n_pairs * direct_seconds(n) <= _SMALL_SECONDS
        return DirectPairs(self) if is_small else None

    def evidence(self) -> RowMetric | None:
        if (self.players.patients_by(self.players.labels) >= _LEAST_PATIENTS).sum() < 2:
            return None
        if self.partners is None and self._n_pairs > _EVIDENCE_PAIRS:
            return self.with_partners(DEFAULT_PARTNERS, self._seed)
        return self

    @cached_property
    def stratum_of_row(self) -> NDArray[np.int64]:
        return np.unique(self.players.labels, return_inverse=True)[1]

    def alone(self) -> Floats:
        return self.by_row(np.eye(len(self.players), dtype=bool))

    def by_row(self, members: Members) -> Floats:
        """(rows, coalitions): the pseudo-values of each coalition's score."""
        n_rows, scores = self.players.n_rows, self._sums(members)
        sums = np.zeros((len(self.part_weights), len(members), n_rows))
        for part, pairing in enumerate(self.pairings):
            for cases, controls in pairing.blocks():
                for own, total in zip(scores[:, part], sums[part], strict=True):
                    leads = np.sign(own[cases] - own[controls]) * float(self.part_weights[part])
                    total += np.bincount(cases, leads, n_rows) + np.bincount(
                        controls, leads, n_rows
                    )
        return 0.5 + self.spread_over_rows(sums.sum(axis=0).T, sums.sum(axis=2) / 2)

    def spread_over_rows(self, sums: Floats, by_part: Floats) -> Floats:
        """The pseudo-values of weighted sums over pairs.

        `sums` is (rows, columns), over each row's own pairs, and `by_part` is (parts, columns).
        """
        n_rows, influence = self.players.n_rows, sums.copy()
        for pairing, whole in zip(self.pairings, by_part, strict=False):
            met = sum(np.bincount(np.ravel(rows), minlength=n_rows) for rows in pairing.blocks())
            influence -= np.outer(met / len(pairing), whole)
        return np.asarray(by_part.sum(axis=0) + influence / self.row_weights()[:, None])
