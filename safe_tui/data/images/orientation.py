"""Brings every volume and slice into one orientation, whichever way it was scanned or stored."""

# mypy: disable-error-code="no-untyped-call"

from typing import Any

import numpy as np
from nibabel import orientations
from numpy.typing import NDArray

_AXIAL = ("S", "P", "L")  # slices from the feet up, rows from the front, columns from the right
_SHEAR = np.sin(np.radians(2))  # less may come from rounded positions


def axial(values: NDArray[Any], affine: NDArray[np.float64]) -> NDArray[Any]:
    """`values` is (channels, i, j, k), and `affine` takes (i, j, k) to RAS coordinates.

    Axes are only swapped and flipped, so an oblique scan goes to the nearest orientation.
    A single coronal or sagittal slice has the head at its top, as viewers show it.
    """
    turn = orientations.ornt_transform(
        orientations.io_orientation(affine), orientations.axcodes2ornt(_AXIAL)
    )
    turned: NDArray[Any] = orientations.apply_orientation(np.moveaxis(values, 0, -1), turn)
    return np.moveaxis(turned[::-1] if 1 in turned.shape[1:3] else turned, -1, 0)


def is_sheared(affine: NDArray[np.float64]) -> bool:
    """Whether the axes of a grid are not at right angles."""
    axes = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    return bool(np.abs(axes.T @ axes - np.eye(3)).max() > _SHEAR)
