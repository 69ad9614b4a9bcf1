"""The figures of a draft. Every site reads them, so no far image may set one."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from safe_tui.findings import FLOOR

_FENCE = 3  # Tukey's, for values that are far out
_LEAST_STD = 0.01


def typical_size(sizes: Sequence[tuple[int, ...]]) -> NDArray[np.float64]:
    """For each side, the median if enough images have just that, and else a mean."""
    table = np.array(sizes, np.float64)
    median = np.median(table, axis=0)
    is_shared = (table == median).sum(axis=0) >= FLOOR
    return np.where(is_shared, median, _fenced(table).mean(axis=0).round())


def mean_and_std(images: Iterable[NDArray[np.float32]]) -> dict[str, list[float]]:
    """Of each channel, to two digits."""
    channels = (image.reshape(len(image), -1).astype(np.float64) for image in images)
    figures = _fenced(np.array([(each.mean(axis=1), each.std(axis=1)) for each in channels]))
    means, spreads = figures[:, 0], figures[:, 1]
    std = np.sqrt(np.square(spreads).mean(axis=0) + means.var(axis=0)).clip(_LEAST_STD)
    return {"mean": means.mean(axis=0).round(2).tolist(), "std": std.round(2).tolist()}


def _fenced(figures: NDArray[np.float64]) -> NDArray[np.float64]:
    """With the median in the place of each far figure. The first axis is that of the images."""
    low, median, high = np.percentile(figures, [25, 50, 75], axis=0)
    reach = _FENCE * (high - low)
    return np.where((figures < low - reach) | (figures > high + reach), median, figures)
