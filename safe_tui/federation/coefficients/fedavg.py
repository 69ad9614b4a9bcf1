"""FedAvg in fixed point, so that the average is the same in any order and on any machine."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.federation.coefficients.tensors import Tensors

_SCALE = 2**24
_BLOCK = 2**14  # so that the steps in between stay in the cache


def average(updates: Iterable[tuple[Tensors, int]]) -> Tensors:
    """The mean of updates, weighted by their row counts. It holds one update at a time.

    The updates have passed `tensors.check`, and have fewer than 2^24 rows in all.
    """
    sums: dict[str, NDArray[np.int64]] = {}
    dtypes: dict[str, np.dtype[Any]] = {}
    all_rows = 0
    for update, rows in updates:
        for name, tensor in update.items():
            if name not in sums:
                sums[name], dtypes[name] = np.zeros(tensor.shape, np.int64), tensor.dtype
            add(sums[name], tensor, rows)
        all_rows += rows
    return {name: divide(total, all_rows, dtypes[name]) for name, total in sums.items()}


def add(total: NDArray[np.int64], tensor: NDArray[Any], rows: int) -> None:
    flat, values = total.reshape(-1), tensor.reshape(-1)
    for at in range(0, len(values), _BLOCK):
        flat[at : at + _BLOCK] += rows * _fixed_point(values[at : at + _BLOCK])


def _fixed_point(tensor: NDArray[Any]) -> NDArray[np.int64]:
    if tensor.dtype.kind == "f":
        tensor = np.rint(tensor.astype(np.float64) * _SCALE)
    return tensor.astype(np.int64)


def divide(total: NDArray[np.int64], rows: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind != "f":
        return np.asarray(total // rows, dtype)  # a counter stays an integer, rounded down
    mean = np.empty(total.shape, dtype)
    return np.divide(total, float(rows * _SCALE), out=mean, dtype=np.float64, casting="same_kind")
