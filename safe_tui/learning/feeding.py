"""Brings batches to a device, and reads the next images while it works on these."""

from collections.abc import Generator, Iterable
from contextlib import closing
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from safe_tui.data import Images, Rows
from safe_tui.data.images.ahead import ahead
from safe_tui.learning.blanks import Augment, unchanged

_WORTH_A_THREAD = 2**13  # values of one image


def batches(
    inputs: Rows,
    parts: Iterable[slice | NDArray[np.int64]],
    device: torch.device,
    blank: Augment = unchanged,
) -> Generator[torch.Tensor, None, None]:
    """`blank` is for the rows of a table."""
    if not isinstance(inputs, Images):
        for rows in parts:
            yield torch.from_numpy(np.require(blank(inputs[rows]), requirements="W")).to(device)
        return

    def read(rows: slice | NDArray[np.int64]) -> torch.Tensor:
        chosen = inputs.take(rows)
        # Pinned, so that its copy to a GPU does not hold up this process.
        batch = torch.empty(chosen.shape, pin_memory=device.type == "cuda")
        chosen.read_into(batch.numpy())
        return batch

    threads = int(np.prod(inputs.shape[1:]) >= _WORTH_A_THREAD)
    with closing(ahead(read, parts, threads)) as ready:
        yield from (batch.to(device, non_blocking=True) for batch in ready)


def sent(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    """A small array, without waiting for the work that the device has in hand."""
    return torch.from_numpy(array).to(device, non_blocking=True)
