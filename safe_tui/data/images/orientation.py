"""Brings every volume into one orientation, whichever way it was scanned or stored."""

# mypy: disable-error-code="no-untyped-call"

from typing import Any

import numpy as np
from nibabel import orientations
from numpy.typing import NDArray

_AXIAL = ("S", "P", "L")  # slices from the feet up, rows from the front, columns from the right


def axial(values: NDArray[Any], affine: NDArray[np.float64]) -> NDArray[Any]:
    """`values` is (channels, i, j, k), and `affine` takes (i, j, k) to RAS coordinates.

    Axes are only swapped and flipped, so an oblique scan goes to the nearest orientation.
    """
    turn = orientations.ornt_transform(
        orientations.io_orientation(affine), orientations.axcodes2ornt(_AXIAL)
    )
    turned: NDArray[Any] = orientations.apply_orientation(np.moveaxis(values, 0, -1), turn)
    return np.moveaxis(turned, -1, 0)
