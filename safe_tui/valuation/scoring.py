"""The worth of given coalitions under each metric, in plain NumPy. Higher is better."""

import math
from abc import ABC, abstractmethod
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.valuation.names import Metric
from safe_tui.valuation.players import ONE, Players

Number = Fraction | float
Members = NDArray[np.bool_]  # (coalitions, players): who is in each
_BATCH_CELLS = 2**19


class Scorer(ABC):
    """A metric is a weighted sum of parts, which are whole numbers where it is rational."""

    part_weights: tuple[Number, ...] = (1.0,)
    empty: Number = Fraction(0)  # the worth of the empty coalition
    cell_seconds = 4e-9  # the rough cost of one class of one row of one coalition

    def __init__(self, players: Players) -> None:
        self.players = players

    @abstractmethod
    def _parts(self, members: Members) -> NDArray[Any]: ...

    @abstractmethod
    def prevalence(self) -> Number:
        """The score of a head that gives every row the test set's class shares."""

    def parts(self, members: Members) -> NDArray[Any]:
        """(coalitions, parts), for coalitions that are not empty."""
        step = max(1, _BATCH_CELLS // self.players.votes[0].size)
        batches = range(0, len(members), step)
        return np.concatenate([self._parts(members[start : start + step]) for start in batches])

    def scores(self, members: Members) -> NDArray[np.float64]:
        scores = np.full(len(members), float(self.empty))
        occupied = members.any(axis=1)
        if occupied.any():
            weights = np.array(self.part_weights, dtype=np.float64)
            scores[occupied] = (self.parts(members[occupied]) * weights).sum(axis=1)
        return scores

    def full(self) -> Number:
        """The score of the full ensemble, with no rounding where the metric is rational."""
        parts = self.parts(np.ones((1, len(self.players)), bool))[0].tolist()
        score: Number = sum(w * part for w, part in zip(self.part_weights, parts, strict=True))
        return score

    def seconds_per_coalition(self) -> float:
        return self.players.votes[0].size * (self.cell_seconds + 5e-11 * len(self.players))

    @cached_property
    def _votes(self) -> NDArray[np.float64]:
        # These whole numbers and their sums are exact in float64, which is what BLAS takes.
        by_class = self.players.votes.transpose(0, 2, 1).astype(np.float64, order="C")
        return by_class.reshape(len(self.players), -1)

    def _sums(self, members: Members) -> NDArray[np.float64]:
        """(coalitions, classes, rows)"""
        sums = members.astype(np.float64) @ self._votes
        return sums.reshape(len(members), self.players.n_classes, -1)

    def predictions(self, members: Members) -> NDArray[np.int16]:
        """(coalitions, rows). A tie goes to the lowest class."""
        sums = self._sums(members)
        best, choice = sums[:, 0], np.zeros(sums[:, 0].shape, np.int16)
        for rival in range(1, self.players.n_classes):  # argmax is slow along a short axis
            np.maximum(choice, (sums[:, rival] > best) * np.int16(rival), out=choice)
            np.maximum(best, sums[:, rival], out=best)
        return choice


class Accuracy(Scorer):
    """Each part counts the rows that are right: all rows, or those of one class if balanced."""

    cell_seconds = 1.5e-9

    def __init__(self, players: Players, *, balanced: bool) -> None:
        super().__init__(players)
        strata = players.labels if balanced else np.zeros_like(players.labels)
        _, self.part_of_row, sizes = np.unique(strata, return_inverse=True, return_counts=True)
        self.part_weights = tuple(Fraction(1, len(sizes) * size) for size in sizes.tolist())

    def _parts(self, members: Members) -> NDArray[np.int64]:
        right = self.predictions(members) == self.players.labels
        parts = range(len(self.part_weights))
        return np.stack([(right & (self.part_of_row == p)).sum(axis=1) for p in parts], axis=1)

    def row_weights(self) -> NDArray[np.float64]:
        return np.array(self.part_weights, dtype=np.float64)[self.part_of_row]

    def prevalence(self) -> Number:
        rows = self.players.labels == self.players.class_counts.argmax()
        return self.part_weights[int(self.part_of_row[rows][0])] * int(rows.sum())


class Auroc(Scorer):
    """Each part is twice the Mann-Whitney count of one class against the rest."""

    empty = Fraction(1, 2)

    def __init__(self, players: Players) -> None:
        super().__init__(players)
        counts = players.class_counts.tolist()
        asked = [1] if players.n_classes == 2 else range(players.n_classes)
        self.classes = [c for c in asked if 0 < counts[c] < players.n_rows]
        pairs = [counts[c] * (players.n_rows - counts[c]) for c in self.classes]
        # A test set of one class ranks nothing, so every coalition scores a half.
        self.part_weights = tuple(Fraction(1, 2 * len(pairs) * p) for p in pairs) or (self.empty,)

    def _parts(self, members: Members) -> NDArray[np.int64]:
        if not self.classes:
            return np.ones((len(members), 1), np.int64)
        sums, places, parts = self._sums(members), np.arange(self.players.n_rows), []
        for label in self.classes:
            positive = self.players.labels == label
            # The lowest bit marks positives. Sorting with it set puts them after the negatives
            # that they tie with, and with it flipped before: the two rank sums add to the count.
            keys = sums[:, label].astype(np.uint32 if len(self.players) < 127 else np.int64)
            keys = 2 * keys + positive
            after = (np.sort(keys, axis=1) & 1) @ places
            before = (~np.sort(keys ^ 1, axis=1) & 1) @ places
            parts.append(after + before - positive.sum() * (positive.sum() - 1))
        return np.stack(parts, axis=1)

    def prevalence(self) -> Number:
        return self.empty


class MacroF1(Scorer):
    """The mean over the classes that occur or are predicted, as in scikit-learn."""

    empty = 0.0

    def _parts(self, members: Members) -> NDArray[np.float64]:
        chosen, labels = self.predictions(members), self.players.labels
        shape = (len(members), self.players.n_classes)
        cells = chosen + shape[1] * np.arange(shape[0])[:, None]
        calls = np.bincount(cells.ravel(), minlength=math.prod(shape)).reshape(shape)
        hits = np.bincount(cells[chosen == labels], minlength=math.prod(shape)).reshape(shape)
        mentions = calls + self.players.class_counts
        scores = (2 * hits / np.maximum(mentions, 1)).sum(axis=1) / (mentions > 0).sum(axis=1)
        return np.asarray(scores[:, None])

    def prevalence(self) -> Number:
        counts = self.players.class_counts
        return float(2 * counts.max() / (counts.max() + counts.sum()) / np.count_nonzero(counts))


class LogLoss(Scorer):
    """The mean log of the probability of the truth, which is floored at 2^-24."""

    def __init__(self, players: Players) -> None:
        super().__init__(players)
        self.empty = -math.log(players.n_classes)
        self._truth = players.votes_for_truth().astype(np.float64)

    def _parts(self, members: Members) -> NDArray[np.float64]:
        means = (members @ self._truth) / (members @ self.players.weights)[:, None]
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

    def _parts(self, members: Members) -> NDArray[np.float64]:
        squares = ((members @ self._gram) * members).sum(axis=1)
        return np.asarray((squares / (members @ self.players.weights) ** 2)[:, None])

    def parts(self, members: Members) -> NDArray[np.float64]:
        return self._parts(members)  # no batches, as nothing here grows with the rows

    def seconds_per_coalition(self) -> float:
        return 1e-8 * len(self.players)

    def prevalence(self) -> Number:
        counts = self.players.class_counts
        return self.scale * (1 - Fraction(int(counts @ counts), self.players.n_rows**2))


def scorer_for(players: Players, metric: Metric) -> Scorer:
    match metric:
        case "accuracy" | "balanced-accuracy":
            return Accuracy(players, balanced=metric != "accuracy")
        case "auroc":
            return Auroc(players)
        case "brier":
            return Brier(players)
        case "f1":
            return MacroF1(players)
        case "log-loss":
            return LogLoss(players)
