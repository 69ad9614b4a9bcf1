"""The area under the ROC curve: of class 1 for two classes, else the mean of one against rest."""

from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from safe_tui.valuation.engines.counting import CountPairs
from safe_tui.valuation.engines.job import Job
from safe_tui.valuation.game import Members, Players
from safe_tui.valuation.limits import MAX_COUNTED_SITES
from safe_tui.valuation.metrics.metric import Number, SumMetric

_NARROW_PLAYERS = 126  # twice the summed votes of this many fit uint32, which sorts fastest


class Auroc(SumMetric):
    """Each part is twice the Mann-Whitney count of one class against the rest."""

    name = "auroc"
    title = "AUROC"
    counted_sites = MAX_COUNTED_SITES
    empty = Fraction(1, 2)
    cell_seconds = 1.5e-8

    def __init__(self, players: Players) -> None:
        super().__init__(players)
        counts = players.class_counts.tolist()
        asked = [1] if players.n_classes == 2 else range(players.n_classes)
        self.classes = [c for c in asked if 0 < counts[c] < players.n_rows]
        pairs = [counts[c] * (players.n_rows - counts[c]) for c in self.classes]
        # A test set of one class ranks nothing, so every coalition scores a half.
        self.part_weights = tuple(Fraction(1, 2 * len(pairs) * p) for p in pairs) or (self.empty,)

    def _needed_votes(self) -> NDArray[np.int32]:
        return self.players.votes[:, :, self.classes].transpose(0, 2, 1)

    def _parts(self, members: Members) -> NDArray[np.int64]:
        if not self.classes:
            return np.ones((len(members), 1), np.int64)
        sums, parts = self._sums(members), []
        places = np.arange(self.players.n_rows, dtype=np.float64)
        kind = np.uint32 if len(self.players) <= _NARROW_PLAYERS else np.int64
        for part, label in enumerate(self.classes):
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

    def exact_job(self) -> Job:
        votes, labels = self.players.votes.T, self.players.labels
        sides = [(votes[c, labels == c], votes[c, labels != c]) for c in self.classes]
        return CountPairs(self, sides)
