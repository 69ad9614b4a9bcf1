"""The shape of a column of numbers: its scale, and the signs that it is not what it seems."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.findings import FLOOR
from safe_tui.study.schema import MAX_MAGNITUDE, NumberFeature

Values = NDArray[np.float64]

_ENOUGH = 10  # fewer rows, or distinct values, say nothing of a column's shape
_OTHER_UNIT = math.log(6)  # the least ratio at which two groups are no spread of patients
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


def can_be_described(values: Values) -> bool:
    """Not so a few patients in two small groups, whom a mean would count."""
    commonest = np.unique(values, return_counts=True)[1].max(initial=0)
    return bool(max(commonest, values.size - commonest) >= FLOOR)


def centre_and_scale(values: Values) -> dict[str, float]:
    """Of one value for each patient. Both are rounded at the second digit of the scale."""
    for far in _missing_rows, _cluster_rows:
        if can_be_described(rest := values[~far(values)]):
            values = rest
    distinct, counts = np.unique(values, return_counts=True)
    if values.size - counts.max() < FLOOR:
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
    long, nines = np.isin(np.abs(distinct), _SENTINELS), np.isin(distinct, [8, 9])
    minus = np.isin(distinct, range(-9, 0))
    rest = distinct[~long & ~minus]
    if rest.size < 2:
        return np.zeros(distinct.size, bool)
    found: NDArray[np.bool_] = long & (np.abs(distinct) > 2 * np.abs(rest).max())
    # Several small negative numbers belong to a signed scale.
    if rest.min() >= 0 and minus.sum() <= 1:
        found |= (distinct < 0) & (long | minus & (counts >= 3) & (rest.size > 3))
    # A 9 is a code where it stands apart from a short scale, and is no mere tail of a count.
    scale, count = ~long & ~minus & ~nines, counts[nines].sum()
    if scale.sum() > 1 and 3 <= count < 0.4 * counts.sum() and not (rest % 1).any():
        is_apart = distinct[nines].min() - distinct[scale].max() >= 3
        if is_apart and (count >= max(8, counts.sum() / 20) or counts[scale].min() >= _ENOUGH):
            found |= nines
    return found


def far_cluster(values: Values) -> Cluster | None:
    """The smaller of two groups of values, where the distance between them dwarfs the larger."""
    ordered = np.sort(values)
    cut = _at_gap(ordered, widths=4, least=0)
    if cut is None and ordered[0] >= 0:
        # Among logarithms other units are a shift, whichever group has them.
        positive = ordered[ordered > 0]
        logs = np.log(positive)
        cut = _at_gap(logs, widths=0.75, least=_OTHER_UNIT) or _between_modes(logs)
        if cut and 2 * cut < positive.size < ordered.size:
            return None  # small values beside zeros
        ordered = positive
    if cut is None:
        return None
    bulk, far = sorted((ordered[:cut], ordered[cut:]), key=len, reverse=True)
    # Beside a column that is mostly one value, any other would look far.
    counts = np.unique(bulk, return_counts=True)[1]
    is_spread = counts.size >= 6 and counts.max() <= bulk.size / 2
    return Cluster(float(far[0]), float(far[-1])) if is_spread else None


def _at_gap(points: Values, widths: float, least: float) -> int | None:
    """Where sorted points have an empty gap that is so many `widths` of the larger group."""
    if points.size < 2 * _ENOUGH:
        return None
    few = max(3, points.size // 200)
    gaps = np.diff(points)[few - 1 : points.size - few]
    cut = few + int(gaps.argmax())
    width = np.ptp(np.quantile(max(points[:cut], points[cut:], key=len), [0.01, 0.99]))
    return cut if gaps.max() > max(widths * width, least) else None


def _between_modes(points: Values) -> int | None:
    """Otsu's threshold, for two groups whose tails meet, as they do in a large table."""
    if points.size < 4 * _ENOUGH:
        return None
    sizes = np.arange(1, points.size)
    sums = np.cumsum(points - points.mean())[:-1]
    cut = 1 + int((sums**2 / sizes / sizes[::-1]).argmax())
    lower, upper = points[:cut], points[cut:]
    shift, spreads = upper.mean() - lower.mean(), (lower.std(), upper.std())
    is_apart = (
        shift > max(5.5 * max(spreads), _OTHER_UNIT) and min(lower.size, upper.size) >= _ENOUGH
    )
    return cut if is_apart else None


def has_shifted_codes(values: Values, feature: NumberFeature) -> bool:
    """Whether a few whole numbers start from another than the study's, as 1/2 does from 0/1."""
    low, high, centre, scale = values.min(), values.max(), feature.centre, feature.scale
    if high - low >= _ENOUGH or scale > 3 or (values % 1).any():
        return False
    # A draft gives the scale 0.5 to two answers, which are 0 and 1, or 1 and 2. One row can tell.
    has_0_and_1, has_1_and_2 = (scale == 0.5 and n + 0.1 <= centre < n + 1 for n in (0, 1))
    if (has_0_and_1 and (low, high) in ((1, 2), (2, 2))) or (has_1_and_2 and low == 0 and high < 2):
        return True
    codes = np.unique(values)
    if values.size < 2 * _ENOUGH or codes.size == 1:
        return False
    # A low mean may also be that of three answers, of which two are rare.
    is_outside = (values < 0) | ((values > 1) & (centre >= 0.3))
    if scale == 0.5 and 0 <= centre < 1 and is_outside.mean() > 0.2:
        return True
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
    if not spread or is_flag(feature):
        return False
    if spread / scale > 30 or (spread / scale < 1 / 30 and not is_whole):
        return True
    # A change of unit moves mean and spread by one factor. Between sites, the mean of a
    # skewed quantity varies more than that of one that stays clear of zero.
    if centre <= scale / 2 or mean <= 0 or (is_whole and np.mean(values == 0) > 0.25):
        return False
    factor = 2 if is_clear_of_zero else 5
    grown = mean / centre > factor and spread / scale > factor / 2
    return grown or (mean / centre < 1 / factor and spread / scale < 2 / factor)
