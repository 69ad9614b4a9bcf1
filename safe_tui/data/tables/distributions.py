"""The shape of a column of numbers: its scale, and the signs that it is not what it seems."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.findings import FLOOR
from safe_tui.study.schema import MAX_MAGNITUDE, NumberFeature

Values = NDArray[np.float64]

_ENOUGH = 10  # fewer rows, or distinct values, say nothing of a column's shape
_NINES = [10**digits - less for digits in range(2, 9) for less in (1, 2, 3)]
_SENTINELS = np.array([*_NINES, 77, 88, 777, 888, 7777, 8888, 99.9, 99.99, 999.9, 9999.9])


class Cluster(NamedTuple):
    """Values that lie apart from all the others."""

    low: float
    high: float

    def holds(self, values: Values) -> NDArray[np.bool_]:
        return (values >= self.low) & (values <= self.high)


def is_measured(values: Values) -> bool:
    """Whether a column is a quantity, and not a few codes whose mix differs between sites."""
    return np.unique(values[:1000]).size >= _ENOUGH or np.unique(values).size >= _ENOUGH


def centre_and_scale(values: Values) -> dict[str, float]:
    """Of one value for each patient. Both are rounded at the second digit of the scale."""
    for far in _missing_rows, _cluster_rows:
        if (rest := values[~far(values)]).size >= FLOOR:
            values = rest
    distinct, counts = np.unique(values, return_counts=True)
    if values.size - counts.max() < FLOOR <= counts.max():
        values = distinct[[counts.argmax()]]  # a mean would count the few who differ
    values = _without_outliers(values)
    mean = math.fsum(values) / values.size
    spread = math.sqrt(math.fsum((values - mean) ** 2) / values.size)
    if values.min() == values.max():
        spread = max(1.0, abs(mean) / 10)
    elif not (values % 1).any():
        spread = max(spread, 0.5)  # a rare flag or count must not become a huge input
    scale = float(f"{max(spread, 1 / MAX_MAGNITUDE):.2g}")
    return {"centre": round(mean, 1 - math.floor(math.log10(scale))) + 0.0, "scale": scale}


def _missing_rows(values: Values) -> NDArray[np.bool_]:
    return np.isin(values, missing_codes(values))


def _cluster_rows(values: Values) -> NDArray[np.bool_]:
    cluster = far_cluster(values)
    return cluster.holds(values) if cluster else np.zeros(values.size, bool)


def _without_outliers(values: Values) -> Values:
    """Tukey's fences, around a span that the few at either end cannot stretch."""
    few = min(max(FLOOR - 1, values.size // 1000), values.size // 4)
    low, high = np.partition(values, [few, -1 - few])[[few, -1 - few]]
    reach = 1.5 * (high - low)
    kept: Values = values[(values >= low - reach) & (values <= high + reach)]
    return kept if kept.size >= FLOOR or low == high else values.clip(low, high)


def missing_codes(values: Values) -> list[float]:
    """Values such as 0 or 999 that are written too often, or too far out, to be measurements."""
    if values.size < _ENOUGH:
        return []
    distinct, counts = np.unique(values, return_counts=True)
    is_code = _are_sentinels(distinct, counts)
    for end in (0, -1) if distinct.size > 2 * _ENOUGH else ():
        is_usual = distinct[end] in (0, -1) or abs(distinct[end]) in _SENTINELS
        if is_usual and counts[end] >= max(3, values.size // 100):
            rest = values[~np.isin(values, [distinct[end], *distinct[is_code]])]
            spread, gap = rest.std(), np.abs(rest - distinct[end]).min()
            is_code[end] |= gap > spread and abs(rest.mean() - distinct[end]) > 3 * spread
    return list(distinct[is_code].tolist())


def _are_sentinels(distinct: Values, counts: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Registries' usual codes, where the other values come nowhere near them."""
    size = np.abs(distinct)
    long, short = np.isin(size, _SENTINELS), np.isin(size, [7, 8, 9]) | (distinct == -1)
    rest = distinct[~long & ~short]
    if rest.size < 2:
        return np.zeros(distinct.size, bool)
    apart = size > 2 * np.abs(rest).max()
    # One digit is a code beside a few common answers, but not in the tail of a count.
    are_answers = rest.size <= 5 and counts[~long & ~short].min() >= _ENOUGH
    negative = (distinct < 0) & (rest.min() >= 0) & (long | (counts >= 3) & (rest.size > 3))
    found: NDArray[np.bool_] = (long | short & are_answers) & apart | (long | short) & negative
    return found


def far_cluster(values: Values) -> Cluster | None:
    """The smaller of two groups of values, where the gap between them dwarfs the larger."""
    if values.size < 2 * _ENOUGH:
        return None
    ordered = np.sort(values)
    positive = ordered[ordered > 0]
    # On a scale of logarithms too, where other units are a shift whichever group has them.
    for kept, points, widths, least in (
        (ordered, ordered, 4, 0),
        (positive if ordered[0] >= 0 else positive[:0], np.log(positive), 0.75, math.log(6)),
    ):
        few = max(3, kept.size // 200)
        if kept.size < 2 * _ENOUGH:
            continue
        gaps = np.diff(points)[few - 1 : kept.size - few]
        at = few + int(gaps.argmax())  # the first of the upper group
        lower, upper = slice(0, at), slice(at, None)
        bulk, far = (lower, upper) if 2 * at >= kept.size else (upper, lower)
        width = np.ptp(np.quantile(points[bulk], [0.01, 0.99]))
        is_beside_zeros = far is lower and kept[0] > ordered[0]
        if (
            gaps.max() > max(widths * width, least)
            and _is_spread(kept[bulk])
            and not is_beside_zeros
        ):
            return Cluster(float(kept[far][0]), float(kept[far][-1]))
    return None


def _is_spread(values: Values) -> bool:
    """Beside a column that is mostly 0, any other value would look far."""
    counts = np.unique(values, return_counts=True)[1]
    return bool(counts.size >= 6 and counts.max() <= values.size / 2)


def has_shifted_codes(values: Values, feature: NumberFeature) -> bool:
    """Whether a few whole numbers start from another than the study's, as 1/2 does from 0/1."""
    low, high, centre, scale = values.min(), values.max(), feature.centre, feature.scale
    if high - low >= _ENOUGH or scale > 3 or (values % 1).any():
        return False
    # Two answers are 0 and 1, or 1 and 2. Here one row can tell.
    if scale == 0.5 and (
        (0.1 <= centre <= 1 <= low <= high == 2) or (low == 0 <= high <= 1 < centre <= 2)
    ):
        return True
    codes, counts = np.unique(values, return_counts=True)
    if values.size < 2 * _ENOUGH or codes.size == 1:
        return False
    if is_flag(feature) and codes.size == 2 and counts.min() >= values.size / 5:
        return bool((low, high) != (0, 1))
    if codes.size != high - low + 1:
        return False
    # These codes could not have the study's mean, and the same codes moved by one could.
    if low - 1 <= centre < low or high < centre <= high + 1:
        return True
    shift, spread = abs(values.mean() - centre), values.std()
    is_moved = abs(shift - 1) < 0.25 and shift > 4 * spread / math.sqrt(values.size)
    return bool(high - low > 1 and is_moved and 0.8 < max(spread, 0.5) / scale < 1.25)


def is_flag(feature: NumberFeature) -> bool:
    """Whether the figures are those that a draft gives a column of 0 and 1."""
    centre, scale = feature.centre, feature.scale
    return (scale == 0.5 and 0 <= centre <= 1) or (scale == 1 and centre in (0, 1))


def in_other_units(values: Values, feature: NumberFeature) -> bool:
    centre, scale = feature.centre, feature.scale
    middle, is_whole = float(np.median(values)), not (values % 1).any()
    distance, is_clear_of_zero = abs(middle - centre) / scale, centre > 2 * scale
    if values.size < _ENOUGH:
        # A few patients can be far from the mean, so they must be further than patients get.
        if not is_clear_of_zero:
            return distance > (20 if values.size > 2 else 100) and centre != 0
        return distance > 8 or (0 < middle < centre / 8 and (distance > 4 or not is_whole))
    if is_whole and not is_measured(values):
        # The mix of a few codes differs between sites, as long as they reach the study's.
        return distance > 3 and abs(values.max() - centre) > 3 * scale
    if distance > 3:
        return True
    values = _without_outliers(values)
    mean, spread = float(values.mean()), float(values.std())
    if not spread or is_flag(feature) or (is_whole and np.mean(values == 0) > 0.25):
        return False
    if not 1 / 30 < spread / scale < 30:
        return True
    # A change of unit moves mean and spread by one factor. Between sites, the mean of a
    # skewed quantity varies more than that of one that stays clear of zero.
    if centre <= scale / 2 or mean <= 0:
        return False
    factor = 2 if is_clear_of_zero else 5
    grown = mean / centre > factor and spread / scale > factor / 2
    return grown or (mean / centre < 1 / factor and spread / scale < 2 / factor)
