"""The area under the ROC curve: of class 1 for two classes, else the mean of one against rest."""

from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from safe_tui.valuation.engines.pairing import Pairing
from safe_tui.valuation.engines.ranking import leads_tiler
from safe_tui.valuation.metrics.metric import Tiler
from safe_tui.valuation.metrics.pairs import LEAST_PATIENTS, PairMetric


class Auroc(PairMetric):
    """Each part is twice the Mann-Whitney count of one class against the rest, on its pairs."""

    name = "auroc"
    title = "AUROC"
    cell_seconds = 1.5e-8

    def _pairings(self, partners: int | None, seed: int) -> dict[int, Pairing]:
        players, counts = self.players, self.players.class_counts.tolist()
        asked = [1] if players.n_classes == 2 else range(players.n_classes)
        ranked = [label for label in asked if 0 < counts[label] < players.n_rows]
        return {label: Pairing.of(players.labels == label, partners, seed) for label in ranked}

    def _on_all_pairs(self, part: int, sums: NDArray[np.integer]) -> NDArray[np.int64]:
        positive = self.players.labels == self.classes[part]
        places = np.arange(self.players.n_rows, dtype=np.float64)
        # The lowest bit marks positives. Sorting with it set puts them after the negatives
        # that they tie with, and with it flipped before: the two rank sums add to the count.
        keys = 2 * sums + positive.astype(sums.dtype)
        marks = (np.sort(keys, axis=1) & 1) + (~np.sort(keys ^ 1, axis=1) & 1)
        ranks = (marks.astype(np.float64) @ places).astype(np.int64)
        return np.asarray(ranks - positive.sum() * (positive.sum() - 1))

    def tiler(self) -> Tiler:
        plain = super().tiler()
        if self.partners or not self.classes:
            return plain
        ranking = leads_tiler([self.players.votes[:, :, c] for c in self.classes], self.pairings)
        return ranking if ranking.seconds < plain.seconds else plain

    def judge_weight(self) -> Fraction:
        """Pairs are taken within a site, so it is its pairs of unlike rows over its rows."""
        rows, counts = self.players.n_rows, self.players.class_counts
        return Fraction(rows**2 - int(counts @ counts), 2 * rows)

    def _has_evidence(self) -> bool:
        return bool((self.players.patients_by(self.players.labels) >= LEAST_PATIENTS).sum() >= 2)

    @cached_property
    def stratum_of_row(self) -> NDArray[np.int64]:
        return np.unique(self.players.labels, return_inverse=True)[1]
