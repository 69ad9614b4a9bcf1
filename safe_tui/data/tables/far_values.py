"""Values that lie apart from the rest of their column: codes for missing, clusters and outliers."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from safe_tui.findings import FLOOR

Values = NDArray[np.float64]

ENOUGH = 10  # fewer rows, or distinct values, say nothing of a column's shape
_OTHER_UNIT = math.log(6)  # the least ratio at which two groups are no spread of patients
_NINES = [10**digits - less for digits in range(2, 9) for less in (1, 2, 3)]
_SENTINELS = np.array([*_NINES, 77, 88, 777, 888, 7777, 8888, 99.9, 99.99, 999.9, 9999.9])


class FarCluster(NamedTuple):
    """Values that lie apart from all the others."""

    low: float
    high: float

    def holds(self, values: Values) -> NDArray[np.bool_]:
        return (values >= self.low) & (values <= self.high)


def is_measured(values: Values) -> bool:
    """Whether a column is a quantity, and not a few codes whose mix differs between sites."""
    return np.unique(values[:1000]).size >= ENOUGH or np.unique(values).size >= ENOUGH


def without_outliers(values: Values) -> Values:
    """Tukey's fences, around a span that the few at either end cannot stretch."""
    few = min(max(FLOOR - 1, values.size // 1000), values.size // 4)
    low, high = np.partition(values, [few, -1 - few])[[few, -1 - few]]
    reach = 1.5 * (high - low)
    kept: Values = values[(values >= low - reach) & (values <= high + reach)]
    return kept if kept.size >= FLOOR or low == high else values.clip(low, high)


def missing_codes(values: Values) -> list[float]:
    """Values such as 0 or 999 that are written too often, or too far out, to be measurements."""
    if values.size < ENOUGH:
        return []
    distinct, counts = np.unique(values, return_counts=True)
    is_code = _are_sentinels(distinct, counts)
    for end in (0, -1) if distinct.size > 2 * ENOUGH else ():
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
        if is_apart and (count >= max(8, counts.sum() / 20) or counts[scale].min() >= ENOUGH):
            found |= nines
    return found


def far_cluster(values: Values) -> FarCluster | None:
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
    return FarCluster(float(far[0]), float(far[-1])) if is_spread else None


def _at_gap(points: Values, widths: float, least: float) -> int | None:
    """Where sorted points have an empty gap that is so many `widths` of the larger group."""
    if points.size < 2 * ENOUGH:
        return None
    few = max(3, points.size // 200)
    gaps = np.diff(points)[few - 1 : points.size - few]
    cut = few + int(gaps.argmax())
    width = np.ptp(np.quantile(max(points[:cut], points[cut:], key=len), [0.01, 0.99]))
    return cut if gaps.max() > max(widths * width, least) else None


def _between_modes(points: Values) -> int | None:
    """Otsu's threshold, for two groups whose tails meet, as they do in a large table."""
    if points.size < 4 * ENOUGH:
        return None
    sizes = np.arange(1, points.size)
    sums = np.cumsum(points - points.mean())[:-1]
    cut = 1 + int((sums**2 / sizes / sizes[::-1]).argmax())
    lower, upper = points[:cut], points[cut:]
    shift, spreads = upper.mean() - lower.mean(), (lower.std(), upper.std())
    is_apart = (
        shift > max(5.5 * max(spreads), _OTHER_UNIT) and min(lower.size, upper.size) >= ENOUGH
    )
    return cut if is_apart else None
