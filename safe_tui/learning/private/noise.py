"""The random draws of differential privacy. Each follows an item's secret key, never a seed."""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from safe_tui.trust.draws import Draws

_BLOCK = 2**16


def sample(draws: Draws, count: int, rate: float) -> NDArray[np.int64]:
    """Poisson sampling: each patient is in with this chance, whatever becomes of the others."""
    if rate >= 1:
        return np.arange(count)
    # The gaps between chosen patients are geometric, so a step costs its batch and not the table.
    found, last = [], -1.0
    while last < count:
        gaps = np.floor(np.log(draws.random(int(count * rate) + 16)) / np.log1p(-rate)) + 1
        found.append(last + np.cumsum(gaps))
        last = found[-1][-1]
    chosen = np.concatenate(found)
    return chosen[chosen < count].astype(np.int64)


def below(draws: Draws, limits: NDArray[np.int64]) -> NDArray[np.int64]:
    """A whole number under each limit."""
    if limits.max(initial=1) == 1:
        return np.zeros(len(limits), np.int64)
    return (draws.random(len(limits)) * limits).astype(np.int64).clip(max=limits - 1)


def noised(draws: Draws, total: torch.Tensor, deviation: float) -> torch.Tensor:
    """A flat sum with Gaussian noise on it, in single precision, on the sum's device.

    One floating-point Gaussian takes so few values that the low bits of a noised sum can betray
    the sum. As in Opacus's secure mode, four are added up (Holohan and Braghin 2021). That is done
    in double precision, so rounding the result drops the low bits as well.
    """
    noise = torch.empty(len(total), dtype=torch.float64)
    for block in torch.split(noise, _BLOCK):
        four = torch.special.ndtri(torch.from_numpy(draws.random(4 * len(block))))
        block.copy_(four.view(4, -1).sum(dim=0) / 2)
    return (total.double() + deviation * noise.to(total.device)).float()


def mean(
    draws: Draws, vectors: NDArray[np.float64], rate: float, noise: float, steps: int
) -> tuple[NDArray[np.float64], float]:
    """The mean of one vector for each row, and the deviation of its noise.

    It costs what that many steps of DP-SGD cost. Vectors are clipped to length 1.
    """
    with np.errstate(all="ignore"):
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        clipped = np.where(np.isfinite(lengths), vectors / np.maximum(lengths, 1), 0)
    sums = [clipped[sample(draws, len(clipped), rate)].sum(axis=0) for _ in range(steps)]
    told = np.array(
        [noised(draws, torch.from_numpy(each), noise).numpy() for each in sums], np.float64
    )
    expected = rate * len(clipped)
    return told.mean(axis=0) / expected, noise / (expected * math.sqrt(steps))
