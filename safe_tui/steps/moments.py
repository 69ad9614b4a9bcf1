"""A column of numbers as whole numbers that sites can add up, and what their sum may show."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.tables.findings import CLIP
from safe_tui.findings import FLOOR
from safe_tui.models.wide_sums import WORDS, from_words, to_words
from safe_tui.steps.table_1 import Column, decimals_for, suppressed
from safe_tui.study.schema import NumberFeature

WORD_BITS = 48
_REACH = 2.0**40
"""In the column's scales. The squares of 2^24 such values still fit."""
_NOISE = 1e-10
"""Rounding cannot explain a variance of this part of the mean square."""
_STRETCHED = 2
"""A deviation of so many scales is taken to be the work of the column's far values."""


class InconsistentError(Exception):
    """No patients could give this sum."""


class Tally(NamedTuple):
    """Counts of patients."""

    missing: int
    zeros: int
    ones: int
    beside_one: int
    """Without their site's commonest value. At least so many lack any one value."""
    beside_two: int
    """The same for two values."""
    far: int
    """Whose input is clipped."""
    beyond_reach: int

    @classmethod
    def of(cls, feature: NumberFeature, scaled: NDArray[np.float64], missing: int) -> Self:
        commonest = np.sort(np.unique(scaled, return_counts=True)[1])[::-1]
        zeros = _equal(feature, scaled, 0)
        return cls(
            missing=missing,
            zeros=int(zeros.sum()),
            ones=int((_equal(feature, scaled, 1) & ~zeros).sum()),
            beside_one=int(commonest[1:].sum()),
            beside_two=int(commonest[2:].sum()),
            far=int((np.abs(scaled) > CLIP).sum()),
            beyond_reach=int((np.abs(scaled) > _REACH).sum()),
        )


TALLY_WIDTH, MOMENTS_SHAPE = len(Tally._fields), (2, WORDS)


def _equal(feature: NumberFeature, scaled: NDArray[np.float64], value: int) -> NDArray[np.bool_]:
    exact = (value - feature.centre) / feature.scale
    return np.equal(scaled, exact if abs(exact) > CLIP else float(np.float32(exact)))


def moments_of(scaled: NDArray[np.float64]) -> list[list[int]]:
    """The sum of the values and that of their squares, which are the same in any order."""
    within = np.clip(scaled, -_REACH, _REACH)
    totals = [math.fsum(each.tolist()) for each in (within, within * within)]
    return [*to_words(totals).tolist()]


def number_column(
    feature: NumberFeature, patients: int, tally: Tally, moments: Sequence[Sequence[int]]
) -> Column:
    """From the sum over the sites. Raises `InconsistentError`."""
    known = patients - tally.missing
    if min(tally) < 0 or max(tally.zeros + tally.ones, *tally[1:]) > known:
        raise InconsistentError
    if tally.zeros + tally.ones == known >= FLOOR:
        return Column(counts=suppressed((tally.zeros, tally.ones, tally.missing)))
    counts = suppressed((known, tally.missing))
    # The mean of a column that is nearly constant counts those who differ.
    if tally.beside_one < FLOOR or tally.beyond_reach:
        return Column(counts=counts)
    average, square = (from_words(moments) / known).tolist()
    variance = square - average**2
    if variance < -_NOISE * square or square > (_REACH if tally.far else CLIP) ** 2:
        raise InconsistentError
    if variance <= _NOISE * square or (0 < tally.far < FLOOR and variance > _STRETCHED**2):
        return Column(counts=counts)
    mean = feature.centre + feature.scale * average
    slack = 1e-6 * feature.scale  # inputs are in single precision
    if feature.range and not feature.range[0] - slack <= mean <= feature.range[1] + slack:
        raise InconsistentError
    deviation = feature.scale * math.sqrt(variance * known / (known - 1))
    decimals = decimals_for(deviation)
    return Column(
        counts=counts,
        mean=round(mean, decimals) + 0.0,
        # With the mean, it could be solved for the count of a rare third value.
        deviation=round(deviation, decimals) if tally.beside_two >= FLOOR else None,
        decimals=decimals,
    )
