"""How near one list of values is to another."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from safe_tui.records import Record

_NOTHING = 1e-12


class Fidelity(Record):
    """Each figure is None where it is undefined, as a correlation with an equal split is."""

    shares: tuple[float, ...] | None
    """Each value over their sum, with no baseline taken off."""
    worst_share_error: float | None
    """In percentage points."""
    pearson: float | None
    spearman: float | None
    cosine: float | None

    @classmethod
    def of(cls, values: Sequence[float], truth: Sequence[float]) -> Self:
        ours, true = np.array(values, np.float64), np.array(truth, np.float64)
        shares, due = shares_of_total(values), shares_of_total(truth)
        return cls(
            shares=shares,
            worst_share_error=100 * abs(np.subtract(shares, due)).max() if shares and due else None,
            pearson=_correlation(ours, true),
            spearman=_correlation(_ranks(ours), _ranks(true)),
            cosine=_cosine(ours, true),
        )


def shares_of_total(values: Sequence[float]) -> tuple[float, ...] | None:
    total = sum(values)
    return tuple(value / total for value in values) if total > _NOTHING else None


def _ranks(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Up to a shift and a scale. Equal values share their mean rank."""
    return np.asarray(np.sign(values[:, None] - values).sum(axis=1))


def _correlation(one: NDArray[np.float64], other: NDArray[np.float64]) -> float | None:
    return _cosine(one - one.mean(), other - other.mean())


def _cosine(one: NDArray[np.float64], other: NDArray[np.float64]) -> float | None:
    lengths = np.linalg.norm(one), np.linalg.norm(other)
    if min(lengths) < _NOTHING:
        return None
    return float(np.clip(one @ other / lengths[0] / lengths[1], -1, 1))
