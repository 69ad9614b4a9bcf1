"""Drafts the centre and the scale of a column, so that no few patients can set them."""

import math

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.tables.far_values import Values, far_cluster, missing_codes, without_outliers
from safe_tui.findings import FLOOR
from safe_tui.study.schema import MAX_MAGNITUDE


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
    values = without_outliers(values)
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
