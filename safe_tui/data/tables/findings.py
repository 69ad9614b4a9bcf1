"""What looks wrong in a table that can be read: the faults that would pass without an error."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.tables.categories import UNKNOWN
from safe_tui.data.tables.parsing import Categories, Numbers, Parsed
from safe_tui.study.schema import NumberFeature

# Scaled numbers stop here, so that one slip, or a column that hardly varies in the test set,
# cannot swamp a site's gradients.
CLIP = 5.0

_ENOUGH = 10  # fewer rows, or distinct values, say nothing of a column's shape


def findings(parsed: Parsed) -> list[str]:
    found: list[str] = []
    for column in parsed.columns:
        if isinstance(column, Numbers):
            found += _about_numbers(column, parsed.lines)
        else:
            found += _about_categories(column)
    return found


def _share(count: int | np.integer, rows: int) -> str:
    return f"in {count:,} of {rows:,} rows"


def _about_categories(column: Categories) -> Iterator[str]:
    name, rows = column.feature.name, column.codes.size
    if column.missing().all():
        yield f"{name} is missing {_share(rows, rows)}."
    if unknown := np.count_nonzero(column.codes == UNKNOWN):
        yield (
            f"{name} has a category that the study lacks {_share(unknown, rows)}: "
            f"{column.matcher.describe_unknown()}."
        )


def _about_numbers(column: Numbers, lines: NDArray[np.int64]) -> Iterator[str]:
    feature, rows = column.feature, column.values.size
    name = feature.name
    if np.isnan(column.values).all():
        yield f"{name} is missing {_share(rows, rows)}."
    for code, count in zip(
        *np.unique(column.values[column.coded()], return_counts=True), strict=True
    ):
        yield f"{name} is {code:g} {_share(count, rows)}, which the study reads as missing."
    if feature.range and (outside := np.flatnonzero(column.out_of_range())).size:
        yield (
            f"{name} is outside {feature.range[0]:g} to {feature.range[1]:g} "
            f"{_share(outside.size, rows)}, which count as missing; "
            f"the first is {column.values[outside[0]]:g} on line {lines[outside[0]]}."
        )

    # Values out of range stay in, since other units are the likeliest reason for them.
    written = ~np.isnan(column.values) & ~column.coded()
    values = column.values[written]
    if (stand_in := find_stand_in(values, feature)) is not None:
        yield (
            f"{name} is {stand_in:g} {_share(np.count_nonzero(values == stand_in), rows)}. "
            "If that means missing, empty those cells or have the study list the code."
        )
        written &= column.values != stand_in
        values = column.values[written]
    if _in_other_units(values, feature):
        yield (
            f"{name} averages {values.mean():.3g} here and {feature.centre:g} in the study: "
            "it may be in other units."
        )
        return
    far = np.abs(column.values - feature.centre) > 4 * CLIP * feature.scale
    if (at := np.flatnonzero(far & written & ~column.out_of_range())).size:
        yield (
            f"{name} is far from the study's {feature.centre:g} {_share(at.size, rows)}; "
            f"the first is {column.values[at[0]]:g} on line {lines[at[0]]}."
        )


def find_stand_in(values: NDArray[np.float64], feature: NumberFeature) -> float | None:
    """A value such as 0 or 999 that is written too often, or too far out, to be a measurement."""
    if values.size < _ENOUGH:
        return None
    low, high = float(values.min()), float(values.max())
    if low == high:
        return low if abs(low - feature.centre) > feature.scale else None
    for extreme in (low, high):
        rest = values[values != extreme]
        if values.size - rest.size < max(3, values.size // 100):
            continue
        gap = np.abs(rest - extreme).min()
        if gap > rest.std() and abs(rest.mean() - extreme) > 3 * rest.std() and is_measured(rest):
            return extreme
    return None


def is_measured(values: NDArray[np.float64]) -> bool:
    """Whether a column is a quantity, and not a few codes whose mix differs between sites."""
    return np.unique(values).size >= _ENOUGH


def _in_other_units(values: NDArray[np.float64], feature: NumberFeature) -> bool:
    if values.size < _ENOUGH:
        return False
    mean, spread = float(values.mean()), float(values.std())
    shifted = abs(float(np.median(values)) - feature.centre) > 3 * feature.scale
    if not shifted and feature.centre > feature.scale / 2 and mean > 0 and spread > 0:
        # A change of unit moves mean and spread by one factor. Between sites, the mean of a
        # skewed quantity varies more than that of one that stays clear of zero.
        factor = 2 if feature.centre > 2 * feature.scale else 5
        ratios = mean / feature.centre, spread / feature.scale
        grown = ratios[0] > factor and ratios[1] > factor / 2
        shrunk = ratios[0] < 1 / factor and ratios[1] < 2 / factor
        return (grown or shrunk) and is_measured(values)
    return shifted
