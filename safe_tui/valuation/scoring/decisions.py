"""Metrics of the class that a coalition predicts."""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from safe_tui.valuation.players import Players
from safe_tui.valuation.scoring.scorer import Members, Number, SumScorer


class _Deciding(SumScorer):
    """Where all heads agree so does every coalition, and only the other rows are summed."""

    def __init__(self, players: Players) -> None:
        super().__init__(players)
        self._choices = players.votes.argmax(axis=2).astype(np.int16)
        self._disputed = np.flatnonzero((self._choices != self._choices[0]).any(axis=0))

    def _needed_votes(self) -> NDArray[np.int32]:
        return self.players.votes[:, self._disputed].transpose(0, 2, 1)

    def predictions(self, members: Members) -> NDArray[np.int16]:
        """(coalitions, rows). A tie goes to the lowest class."""
        sums = self._sums(members)
        best, choice = sums[:, 0], np.zeros(sums[:, 0].shape, np.int16)
        for rival in range(1, self.players.n_classes):  # argmax is slow along a short axis
            np.maximum(choice, (sums[:, rival] > best) * np.int16(rival), out=choice)
            np.maximum(best, sums[:, rival], out=best)
        predictions = np.tile(self._choices[0], (len(members), 1))
        predictions[:, self._disputed] = choice
        return predictions


class Accuracy(_Deciding):
    """Each part counts the rows that are right: all rows, or those of one class if balanced."""

    cell_seconds = 3e-9

    def __init__(self, players: Players, *, balanced: bool) -> None:
        super().__init__(players)
        strata = players.labels if balanced else np.zeros_like(players.labels)
        _, self.part_of_row, sizes = np.unique(strata, return_inverse=True, return_counts=True)
        self.part_weights = tuple(Fraction(1, len(sizes) * size) for size in sizes.tolist())
        self._by_part = np.argsort(self.part_of_row, kind="stable")
        self._part_starts = np.cumsum(sizes) - sizes

    def _parts(self, members: Members) -> NDArray[np.int64]:
        right = self.predictions(members) == self.players.labels.astype(np.int16)
        if len(self.part_weights) > 1:
            right = right.take(self._by_part, axis=1)
        return np.add.reduceat(right, self._part_starts, axis=1, dtype=np.int32).astype(np.int64)

    def row_weights(self) -> NDArray[np.float64]:
        return np.array(self.part_weights, dtype=np.float64)[self.part_of_row]

    def alone(self) -> NDArray[np.float64]:
        """(rows, players): each head's own score on each row."""
        return np.asarray(self._choices == self.players.labels, np.float64).T

    def prevalence(self) -> Number:
        rows = self.players.labels == self.players.class_counts.argmax()
        return self.part_weights[int(self.part_of_row[rows][0])] * int(rows.sum())


class MacroF1(_Deciding):
    """The mean over the classes that occur or are predicted, as in scikit-learn."""

    empty = 0.0
    cell_seconds = 6e-9

    def _parts(self, members: Members) -> NDArray[np.float64]:
        chosen = self.predictions(members)
        shape = (len(members), self.players.n_classes, 2)  # the last axis is wrong or right
        cells = 2 * chosen + (chosen == self.players.labels.astype(np.int16))
        cells = cells + 2 * shape[1] * np.arange(shape[0])[:, None]
        calls = np.bincount(cells.ravel(), minlength=math.prod(shape)).reshape(shape)
        return macro_f1(calls[:, :, 1].T, calls[:, :, 0].T, self.players.class_counts)[:, None]

    def prevalence(self) -> Number:
        counts = self.players.class_counts
        return float(2 * counts.max() / (counts.max() + counts.sum()) / np.count_nonzero(counts))


def macro_f1(
    hits: NDArray[np.integer], false_calls: NDArray[np.integer], counts: NDArray[np.int64]
) -> NDArray[np.float64]:
    """From (classes, coalitions) right and wrong predictions, and each class's rows."""
    mentions = hits + false_calls + counts.astype(hits.dtype)[:, None]
    return np.asarray((hits / np.maximum(mentions, 1)).sum(axis=0) * 2 / (mentions > 0).sum(axis=0))
