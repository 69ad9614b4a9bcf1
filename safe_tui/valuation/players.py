"""A game as the engines see it: owners merged, weights applied, probabilities as integers."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from safe_tui.valuation.game import Game

Members = NDArray[np.bool_]  # (coalitions, players): who is in each

ONE = 2**24  # probability 1. Integer sums do not depend on their order, the workers or the CPU.


@dataclass(frozen=True)
class Players:
    names: tuple[str, ...]
    votes: NDArray[np.int32]  # (players, rows, classes)
    labels: NDArray[np.int64]
    weights: NDArray[np.float64]  # the largest is 1

    @classmethod
    def of(cls, game: Game) -> Self:
        owners = game.owners or game.sites
        names = tuple(dict.fromkeys(owners))
        teams = [[site for site, owner in enumerate(owners) if owner == name] for name in names]
        if game.weights is None:
            sizes, weights = np.ones(len(owners)), np.ones(len(names))
        else:
            sizes = game.weights / game.weights.max()
            weights = np.array([sizes[team].sum() for team in teams])
            weights /= weights.max()
        votes = np.empty((len(names), *game.probabilities.shape[1:]), np.int32)
        for player, team in enumerate(teams):
            heads = game.probabilities[team].astype(np.float64)
            mean = heads[0] if len(team) == 1 else np.average(heads, axis=0, weights=sizes[team])
            votes[player] = np.rint(mean * (weights[player] * ONE))
        return cls(names, votes, game.labels, weights)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def n_rows(self) -> int:
        return int(self.votes.shape[1])

    @property
    def n_classes(self) -> int:
        return int(self.votes.shape[2])

    @property
    def weighted(self) -> bool:
        return bool((self.weights != 1).any())

    @property
    def class_counts(self) -> NDArray[np.int64]:
        return np.bincount(self.labels, minlength=self.n_classes)

    def predictions(self) -> NDArray[np.int64]:
        """The full ensemble's class for each row."""
        return np.asarray(self.votes.sum(axis=0, dtype=np.int64).argmax(axis=1))


def members_of(coalitions: NDArray[np.int64], n: int) -> Members:
    """Bit i of a coalition stands for player i."""
    return np.asarray((coalitions[:, None] >> np.arange(n)) & 1, dtype=bool)
