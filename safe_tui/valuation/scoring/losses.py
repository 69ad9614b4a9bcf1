"""Metrics of a coalition's mean probabilities. Both are negated losses."""

import math
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from safe_tui.valuation.players import ONE, Players
from safe_tui.valuation.scoring.scorer import Members, Number, Scorer, SumScorer


class LogLoss(SumScorer):
    """The mean log of the probability of the truth, which is floored at 2^-24."""

    cell_seconds = 1e-8

    def __init__(self, players: Players) -> None:
        super().__init__(players)
        self.empty = -math.log(players.n_classes)

    def _needed_votes(self) -> NDArray[np.int32]:
        return self.players.votes_for_truth()[:, None]

    def _parts(self, members: Members) -> NDArray[np.float64]:
        means = self._sums(members)[:, 0] / (members @ self.players.weights)[:, None]
        return np.asarray(np.log(np.maximum(means, 1) / ONE).mean(axis=1, keepdims=True))

    def prevalence(self) -> Number:
        counts = self.players.class_counts
        shares = counts[counts > 0] / counts.sum()
        return float((shares * np.log(shares)).sum())


class Brier(Scorer):
    """Minus the squared error, summed over classes; halved for two, as in scikit-learn."""

    def __init__(self, players: Players) -> None:
        super().__init__(players)
        self.scale = Fraction(-1, 2 if players.n_classes == 2 else 1)
        self.empty = self.scale * (1 - Fraction(1, players.n_classes))
        self.part_of_row = np.zeros(players.n_rows, np.int64)

    def row_weights(self) -> NDArray[np.float64]:
        return np.full(self.players.n_rows, 1 / self.players.n_rows)

    def alone(self) -> NDArray[np.float64]:
        """(rows, players): each head's own score on each row."""
        errors = [(self.residuals(rows) ** 2).sum(axis=2).T for rows in self.row_blocks()]
        scales = float(self.scale) / (ONE * self.players.weights) ** 2
        return np.asarray(np.concatenate(errors) * scales)

    def residuals(self, rows: slice) -> NDArray[np.float64]:
        """(players, rows, classes): votes less the truth. Whole numbers with equal weights."""
        residuals = self.players.votes[:, rows].astype(np.float64)
        labels = self.players.labels[rows]
        residuals[:, np.arange(len(labels)), labels] -= ONE * self.players.weights[:, None]
        return residuals

    def row_blocks(self) -> list[slice]:
        step = max(1, min(1024, 2**22 // (len(self.players) ** 2 + self.players.votes[:, 0].size)))
        return [slice(start, start + step) for start in range(0, self.players.n_rows, step)]

    @cached_property
    def _gram(self) -> NDArray[np.float64]:
        gram = np.zeros((len(self.players), len(self.players)))
        for rows in self.row_blocks():
            flat = self.residuals(rows).reshape(len(self.players), -1)
            gram += flat @ flat.T
        return gram * (float(self.scale) / ONE**2 / self.players.n_rows)

    def parts(self, members: Members) -> NDArray[np.float64]:
        squares = ((members @ self._gram) * members).sum(axis=1)
        return np.asarray((squares / (members @ self.players.weights) ** 2)[:, None])

    def seconds_per_coalition(self) -> float:
        return 1.4e-8 * len(self.players)

    def prevalence(self) -> Number:
        counts = self.players.class_counts
        return self.scale * (1 - Fraction(int(counts @ counts), self.players.n_rows**2))
