"""Random changes to a batch of images, made on its device. Each image has draws of its own."""

import math
from collections.abc import Callable, Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import affine_grid, grid_sample

from safe_tui.learning.feeding import sent
from safe_tui.study.sections import Augmentation
from safe_tui.trust.draws import Draws

MOST_TURN = math.radians(10)
MOST_ZOOM, MOST_SHIFT = 0.1, 0.05  # as parts of a side
MOST_CONTRAST, MOST_BRIGHTNESS = 0.1, 0.1  # the second in the study's deviations

Draw = Callable[[int], NDArray[np.float64]]
"""So many figures for each image, uniform from -1 to 1, as (figures, images)."""


def augmented(
    batch: torch.Tensor, names: tuple[Augmentation, ...], random: np.random.Generator | Draws
) -> torch.Tensor:
    """All slices of a volume change alike, since they are often too thick to turn across."""
    images = batch.flatten(1, -3)
    for name, change in CHANGES.items():
        if name in names:
            images = change(images, lambda count: 2 * random.random((count, len(batch))) - 1)
    return images.reshape(batch.shape)


def _flip(axis: int) -> Callable[[torch.Tensor, Draw], torch.Tensor]:
    def flip(images: torch.Tensor, draw: Draw) -> torch.Tensor:
        chosen = sent(draw(1)[0] > 0, images.device)
        return torch.where(chosen[:, None, None, None], images.flip(axis), images)

    return flip


def _affine(images: torch.Tensor, draw: Draw) -> torch.Tensor:
    turn, zoom, across, down = draw(4)
    cos, sin = (each(MOST_TURN * turn) / (1 + MOST_ZOOM * zoom) for each in (np.cos, np.sin))
    aspect = images.shape[-2] / images.shape[-1]  # the grid runs from -1 to 1 along either side
    moves = np.array(
        [[cos, -sin * aspect, 2 * MOST_SHIFT * across], [sin / aspect, cos, 2 * MOST_SHIFT * down]]
    )
    matrices = sent(np.ascontiguousarray(moves.transpose(2, 0, 1), np.float32), images.device)
    grid = affine_grid(matrices, list(images.shape), align_corners=False)
    return grid_sample(images, grid, padding_mode="border", align_corners=False)


def _intensity(images: torch.Tensor, draw: Draw) -> torch.Tensor:
    contrast, brightness = draw(2)
    both = np.array([1 + MOST_CONTRAST * contrast, MOST_BRIGHTNESS * brightness], np.float32)
    factor, offset = sent(both, images.device)[..., None, None, None]
    return torch.addcmul(offset, images, factor)


CHANGES: Mapping[Augmentation, Callable[[torch.Tensor, Draw], torch.Tensor]] = {
    "horizontal-flip": _flip(-1),
    "vertical-flip": _flip(-2),
    "affine": _affine,
    "intensity": _intensity,
}
