"""The game's definition, written slowly and plainly. It shares no code with the engines."""

from fractions import Fraction
from itertools import combinations
from math import comb, log

import numpy as np
from sklearn import metrics

ONE = 2**24


def quantise(probabilities, weights=None):
    wide = np.asarray(probabilities, np.float64)
    if weights is not None:
        wide = wide * (np.asarray(weights) / max(weights))[:, None, None]
    return np.rint(wide * ONE).astype(np.int64)


def shapley(n, worth):
    """`worth` takes a tuple of sites."""
    table = {s: worth(s) for size in range(n + 1) for s in combinations(range(n), size)}
    return [
        sum(
            (table[tuple(sorted((*s, site)))] - table[s]) / Fraction(n * comb(n - 1, len(s)))
            for s in table
            if site not in s
        )
        for site in range(n)
    ]


def accuracy_worth(votes, labels):
    def worth(sites):
        if not sites:
            return Fraction(0)
        right = votes[list(sites)].sum(axis=0).argmax(axis=1) == labels
        return Fraction(int(right.sum()), len(labels))

    return worth


def accuracy_values(votes, labels):
    """The same as `shapley` of `accuracy_worth`, from a table of all sums: for up to 20 sites."""
    n = len(votes)
    sizes = np.bitwise_count(np.arange(2**n))
    wins = np.zeros(2**n, np.int64)
    for row, label in enumerate(labels):
        sums = np.zeros((1, votes.shape[2]), np.int64)
        for site in range(n):
            sums = np.concatenate([sums, sums + votes[site, row]])
        wins += sums.argmax(axis=1) == label
    wins[0] = 0
    values = []
    for site in range(n):
        table = wins.reshape(-1, 2, 2**site)
        gains = np.bincount(
            sizes.reshape(-1, 2, 2**site)[:, 0].ravel(), (table[:, 1] - table[:, 0]).ravel()
        )
        parts = (Fraction(int(gain), n * comb(n - 1, size)) for size, gain in enumerate(gains))
        values.append(sum(parts) / len(labels))
    return values


def tallied_values(votes, labels):
    """Accuracy values for votes that are small whole numbers, at any number of sites.

    Coalitions with the same size and the same sums are alike, so only their number is kept.
    """
    n, _, n_classes = votes.shape
    width = n * int(votes.max()) + 1
    grid = np.indices((width,) * (n_classes - 1))  # the sums of all classes but the last
    values = [Fraction(0)] * n
    for row, label in enumerate(labels):
        whole = int(votes[0, row].sum())

        def joined(counts, site, row=row):
            return np.roll(counts, votes[site, row, :-1], axis=range(n_classes - 1))

        sums = (np.stack([*grid, size * whole - grid.sum(axis=0)]) for size in range(n + 1))
        wins = [(table.argmax(axis=0) == label) & (size > 0) for size, table in enumerate(sums)]
        counts = np.zeros((n + 1, *grid.shape[1:]), np.int64)
        counts.flat[0] = 1
        for site in range(n):
            for size in range(n, 0, -1):
                counts[size] += joined(counts[size - 1], site)
        for site in range(n):
            without = counts[0]
            for size in range(n):
                holding = joined(without, site)
                gain = holding[wins[size + 1]].sum() - without[wins[size]].sum()
                values[site] += Fraction(int(gain), n * comb(n - 1, size) * len(labels))
                without = counts[size + 1] - holding
    return values


def sklearn_worth(game, metric):
    votes, labels = quantise(game.probabilities, game.weights), game.labels
    n, n_rows, n_classes = votes.shape
    weights = np.ones(n) if game.weights is None else game.weights / game.weights.max()
    classes = list(range(n_classes))

    def worth(sites):
        if not sites and metric not in ("brier", "log-loss"):
            return 0.5 if metric == "auroc" else 0.0
        sums = votes[list(sites)].sum(axis=0)
        means = np.full(sums.shape, 1 / n_classes)
        if sites:
            means = sums / ONE / weights[list(sites)].sum()
        match metric:
            case "accuracy":
                return metrics.accuracy_score(labels, sums.argmax(axis=1))
            case "balanced-accuracy":
                return metrics.balanced_accuracy_score(labels, sums.argmax(axis=1))
            case "f1":
                return metrics.f1_score(labels, sums.argmax(axis=1), average="macro")
            case "auroc":
                asked = [1] if n_classes == 2 else classes
                ranked = [c for c in asked if 0 < (labels == c).sum() < n_rows]
                areas = [metrics.roc_auc_score(labels == c, sums[:, c]) for c in ranked]
                return float(np.mean(areas or [0.5]))
            case "brier":
                return -metrics.brier_score_loss(labels, means, labels=classes)
            case "log-loss":
                return -metrics.log_loss(labels, np.maximum(means, 1 / ONE), labels=classes)

    assert metric != "log-loss" or abs(worth(()) + log(n_classes)) < 1e-12
    return worth


def comparable_pairs(times, events):
    """Harrell's: an event, and a row that is followed longer or is censored at the same time."""
    rows = range(len(times))
    return [
        (case, other)
        for case in rows
        for other in rows
        if events[case]
        and (times[other] > times[case] or (times[other] == times[case] and not events[other]))
    ]


def teams(game):
    """Each player's mean outputs and its weight, where sites of one owner play as one."""
    owners = game.owners or game.sites
    sizes = np.ones(len(owners)) if game.weights is None else game.weights / game.weights.max()
    own = [np.array(owners) == name for name in dict.fromkeys(owners)]
    wide = game.outputs.astype(np.float64)
    means = [
        wide[each][0] if each.sum() == 1 else np.average(wide[each], 0, sizes[each]) for each in own
    ]
    return np.array(means), [1.0 if game.weights is None else sizes[each].sum() for each in own]


def c_index_worth(game, pairs=None):
    risks = quantise(*teams(game))[:, :, 1]
    pairs = comparable_pairs(game.times, game.labels) if pairs is None else pairs

    def worth(sites):
        if not sites or not pairs:
            return Fraction(1, 2)
        risk = risks[list(sites)].sum(axis=0).tolist()
        points = sum((risk[a] > risk[b]) + (risk[a] >= risk[b]) for a, b in pairs)
        return Fraction(points, 2 * len(pairs))

    return worth


def squared_error_worth(game):
    """In exact fractions of the game's floats."""
    means, weights = teams(game)
    said = np.frompyfunc(Fraction, 1, 1)(means[:, :, 0])
    weights = np.array([*map(Fraction, weights)])
    targets = np.array([*map(Fraction, game.targets.tolist())])

    def worth(sites):
        sites = list(sites)
        mean = weights[sites] @ said[sites] / weights[sites].sum() if sites else 0
        return -((mean - targets) ** 2).sum() / len(targets)

    return worth
