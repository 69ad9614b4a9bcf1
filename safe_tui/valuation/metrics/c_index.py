"""Harrell's C-index: the part of the comparable pairs in which the event has the higher risk."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from safe_tui.valuation.engines.pairing import Pairing, TimedPairing
from safe_tui.valuation.limits import MIN_PATIENTS
from safe_tui.valuation.metrics.pairs import LEAST_PATIENTS, PairMetric

_EVENT = 1
_ROW_BITS = 20  # room for limits.MAX_ROWS
_PLAIN_PAIRS = 2**21  # comparing this many takes a millisecond or two, and loads no kernel


class CIndex(PairMetric):
    """A row's risk is its summed vote for the event."""

    name = "c-index"
    title = "C-index"
    outcome = "survival"
    formats = (2,)
    ignorance = "guessing"
    of_partners = "Each event met at least {:,} rows, and was compared with those that outlast it."
    cell_seconds = 3e-8

    def _pairings(self, partners: int | None, seed: int) -> dict[int, Pairing]:
        is_event, times = self.players.labels == _EVENT, self.players.times
        assert times is not None
        return (
            {_EVENT: TimedPairing.over(is_event, times, partners, seed)} if is_event.any() else {}
        )

    def _on_all_pairs(self, part: int, sums: NDArray[np.integer]) -> NDArray[np.int64]:
        pairing = self.pairings[part]
        assert isinstance(pairing, TimedPairing)
        if len(sums) * pairing.slots <= _PLAIN_PAIRS:
            return len(pairing) + pairing.leads(sums)
        from safe_tui.valuation.kernels.concordance import count_concordant

        keys = sums.astype(np.int64) << _ROW_BITS | np.arange(self.players.n_rows)
        keys.sort(axis=1)
        return count_concordant(keys, _ROW_BITS, pairing.outlasted, self.players.labels)

    def judge_weight(self) -> Fraction:
        """All its comparable pairs, over its rows."""
        return Fraction(sum(map(len, self._pairings(None, 0).values())), self.players.n_rows)

    def _has_evidence(self) -> bool:
        return self._events >= LEAST_PATIENTS and self.n_pairs > 0

    def cautions(self, classes: Sequence[str], *, decides: bool) -> Iterator[str]:
        if self._events < MIN_PATIENTS:
            yield f"{self._too_few()} have the event."
        if not self.n_pairs:
            yield "The test set has no comparable pair: no row outlasts another's event."

    @property
    def _events(self) -> int:
        return self.players.patients_in(self.players.labels == _EVENT)
