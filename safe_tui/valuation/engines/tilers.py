"""Scores a tile of neighbouring coalitions under each metric, by the fastest way there is."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from safe_tui.valuation.engines.contests import Contests, find_contests
from safe_tui.valuation.engines.job import members_of
from safe_tui.valuation.players import ONE
from safe_tui.valuation.scoring import Accuracy, LogLoss, MacroF1, Scorer
from safe_tui.valuation.scoring.decisions import macro_f1

_LEAST_TILE = 64  # the kernels fill whole vectors
# F1 has a contest for each class of each row. Past these, plain argmax is quicker, or smaller.
_MAX_F1_CLASSES, _MAX_F1_MARGINS = 24, 50_000_000


class Tiler(Protocol):
    seconds: float  # for each coalition, roughly
    memory: int

    def scores(self, prefix: int, bits: int) -> NDArray[Any]:
        """(parts, at least 2^bits), for the coalitions from `prefix` on.

        A part may be off by a constant, and the empty coalition may have any finite score.
        """


def tiler_for(scorer: Scorer) -> Tiler:
    players = scorer.players
    if isinstance(scorer, Accuracy):
        contests, _ = find_contests(players.votes, players.labels)
        parts = scorer.part_of_row[contests.rows]
        chosen = (np.flatnonzero(parts == part) for part in range(len(scorer.part_weights)))
        return _Wins([contests.take(rows) for rows in chosen])
    most_classes = min(_MAX_F1_CLASSES, _MAX_F1_MARGINS // players.votes.size)
    if isinstance(scorer, MacroF1) and players.n_classes <= most_classes:
        return _F1(scorer)
    if isinstance(scorer, LogLoss):
        return _Logs(scorer)
    return _Plain(scorer)


class _Wins:
    """Counts the rows won, in each of several sets of contests."""

    def __init__(self, parts: list[Contests]) -> None:
        self._parts = parts
        self.seconds = sum(2e-9 + 5e-11 * len(part.margins) for part in parts)
        self.memory = 2 * sum(part.margins.nbytes for part in parts)

    def scores(self, prefix: int, bits: int) -> NDArray[np.int32]:
        from safe_tui.valuation.kernels.tiles import count_wins

        wins = np.zeros((len(self._parts), max(2**bits, _LEAST_TILE)), np.int32)
        for part, counts in zip(self._parts, wins, strict=True):
            count_wins(part.margins, part.thresholds, part.starts, prefix, bits, counts)
        return wins


class _F1:
    """Whether a class is predicted for a row is a contest too, as if it were the row's label."""

    def __init__(self, scorer: MacroF1) -> None:
        players, parts, sure_calls = scorer.players, [], []
        for label in range(players.n_classes):
            contests, sure = find_contests(players.votes, np.full(players.n_rows, label))
            for rows in (players.labels == label, players.labels != label):
                parts.append(contests.take(np.flatnonzero(rows[contests.rows])))
                sure_calls.append([int(sure[rows].sum())])
        self._wins, self._sure = _Wins(parts), np.array(sure_calls, np.int32)
        self._counts = players.class_counts
        self.seconds, self.memory = self._wins.seconds, self._wins.memory

    def scores(self, prefix: int, bits: int) -> NDArray[np.float64]:
        calls = self._wins.scores(prefix, bits)
        calls += self._sure
        return macro_f1(calls[::2], calls[1::2], self._counts)[None]


class _Logs:
    def __init__(self, scorer: LogLoss) -> None:
        players = scorer.players
        self._truth, self._weights = players.votes_for_truth().T, players.weights
        self._padded: NDArray[np.float64] | None = None
        self.seconds, self.memory = 3e-8 + 2e-10 * players.n_rows, 4 * self._truth.nbytes

    def scores(self, prefix: int, bits: int) -> NDArray[np.float64]:
        from safe_tui.valuation.kernels.tiles import LOG_BLOCK_ROWS, sum_logs

        n_rows, n = self._truth.shape
        if self._padded is None:  # an added row scores its floor, which is taken off below
            padded = np.pad(self._truth, ((0, -n_rows % LOG_BLOCK_ROWS), (0, 0)))
            self._padded = padded.astype(np.float64, order="C")
        floors = self._weights[members_of(np.array([prefix]), n)[0]].sum(keepdims=True)
        for weight in self._weights[:bits]:
            floors = np.concatenate([floors, floors + weight])
        floors = np.resize(np.where(floors > 0, floors, 1), max(2**bits, _LEAST_TILE))
        logs = sum_logs(self._padded, floors.reshape(-1, _LEAST_TILE), prefix).ravel()
        return np.asarray((logs - len(self._padded) * np.log(floors)) / n_rows - np.log(ONE))[None]


class _Plain:
    """NumPy's own sort and matrix product are what AUROC and the Brier score need."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self.seconds = scorer.seconds_per_coalition()
        self.memory = 4 * scorer.players.votes.nbytes

    def scores(self, prefix: int, bits: int) -> NDArray[Any]:
        members = members_of(np.arange(prefix, prefix + 2**bits), len(self._scorer.players))
        members[0, 0] |= prefix == 0  # a stand-in for the empty coalition, which earns no credit
        return np.ascontiguousarray(self._scorer.parts(members).T)
