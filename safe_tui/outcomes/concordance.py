"""Harrell's C-index in O(n log n), and its variance with each patient's rows as one cluster."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from safe_tui.outcomes import delong
from safe_tui.outcomes.outcome import Sample
from safe_tui.outcomes.rounding import Floats

Counts = NDArray[np.int64]
_UNIFORM = 1 / 12


class Concordance(NamedTuple):
    c_index: float
    pairs: int
    influence: Floats
    """Of each patient. The squares add up to the variance."""
    unseen: float
    """A single event shows no spread, and gets that of a rank drawn by lot."""

    @property
    def variance(self) -> float:
        return float(self.influence @ self.influence) + self.unseen


def concordance(sample: Sample) -> Concordance | None:
    """By the risk of an event by the last horizon. None where no two rows can be compared.

    A row with an event is compared with each that is followed longer, or censored at that time.
    """
    times, is_event = sample.targets[:, 0], sample.targets[:, 1] == 1
    risk = np.unique(risk_votes(sample.output), return_inverse=True)[1]
    turn = 2 * np.unique(times, return_inverse=True)[1] + ~is_event
    halves, pairs = np.zeros((2, len(risk)), np.int64)
    halves[is_event], pairs[is_event] = _later_and_lower(turn, risk, turn[is_event], risk[is_event])
    if not (total := int(pairs.sum())):
        return None
    c_index = int(halves.sum()) / (2 * total)
    # The same pairs, as the row that outlasts an event sees them.
    safety = risk.max() - risk
    as_later = _later_and_lower(-turn[is_event], safety[is_event], -turn, safety)
    by_row = ((halves + as_later[0]) / 2 - c_index * (pairs + as_later[1])) / total
    events = sample.count(is_event)
    influence = np.bincount(sample.patients, by_row) / math.sqrt(1 - 1 / max(events, 2))
    return Concordance(c_index, total, influence, _UNIFORM * (events == 1))


def risk_votes(output: Floats) -> Floats:
    """Rounded as a game rounds them, so that a model ties as a head does."""
    return delong.votes(1 - output[:, -1])


def _later_and_lower(
    turn: Counts, rank: Counts, asked_turn: Counts, asked_rank: Counts
) -> tuple[Counts, Counts]:
    """For each that is asked, the halves that it wins against the later rows, and their number.

    A lower rank gives two halves, and an equal one gives one. The rows are split by one bit of
    their ranks at a time, and each question keeps the run of those that match it so far.
    """
    order = np.argsort(turn, kind="stable")
    rank, start = rank[order], np.searchsorted(turn[order], asked_turn, "right")
    end = np.full_like(start, len(rank))
    later, lower = end - start, np.zeros_like(start)
    for bit in reversed(range(int(max(rank.max(), asked_rank.max(initial=0))).bit_length())):
        is_low, is_asked_high = (rank >> bit) & 1 == 0, (asked_rank >> bit) & 1 == 1
        lows = np.concatenate([[0], is_low.cumsum()])
        lower += is_asked_high * (lows[end] - lows[start])
        start, end = (
            np.where(is_asked_high, lows[-1] + at - lows[at], lows[at]) for at in (start, end)
        )
        rank = np.concatenate([rank[is_low], rank[~is_low]])
    return 2 * lower + end - start, later
