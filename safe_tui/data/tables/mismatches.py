"""Compares a column of numbers with the centre and the scale that the study has for it."""

import math

import numpy as np

from safe_tui.data.tables.far_values import ENOUGH, Values, is_measured, without_outliers
from safe_tui.findings import FLOOR
from safe_tui.study.schema import NumberFeature


def has_shifted_codes(values: Values, feature: NumberFeature) -> bool:
    """Whether a few whole numbers start from another than the study's, as 1/2 does from 0/1."""
    low, high, centre, scale = values.min(), values.max(), feature.centre, feature.scale
    if high - low >= ENOUGH or scale > 3 or (values % 1).any():
        return False
    # A draft gives the scale 0.5 to two answers, which are 0 and 1, or 1 and 2. One row can tell.
    has_0_and_1, has_1_and_2 = (scale == 0.5 and n + 0.1 <= centre < n + 1 for n in (0, 1))
    if (has_0_and_1 and (low, high) in ((1, 2), (2, 2))) or (has_1_and_2 and low == 0 and high < 2):
        return True
    codes = np.unique(values)
    if values.size < 2 * ENOUGH or codes.size == 1:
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
    if values.size < ENOUGH:
        # A few patients can be far from the mean, so they must be further than patients get.
        if not is_clear_of_zero:
            return distance > (20 if values.size > 2 else 100) and centre != 0
        return distance > 8 or (0 < middle < centre / 8 and (distance > 4 or not is_whole))
    if is_whole and not is_measured(values):
        # The mix of a few codes differs between sites, as long as they reach the study's.
        return distance > 3 and abs(values.max() - centre) > 3 * scale
    if distance > 3:
        return True
    values = without_outliers(values)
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


def is_zero_a_code(values: Values, feature: NumberFeature, codes: list[float]) -> bool:
    """The study's figures also say whether 0 can be a measurement."""
    zeros, distance = np.count_nonzero(values == 0), feature.centre / feature.scale
    return bool(
        (distance > 3 and 0 in codes)
        or (distance > 4 and zeros >= max(3, values.size // 100))
        or (distance > 1.5 and zeros == values.size >= FLOOR and feature.scale > 2)
    )
