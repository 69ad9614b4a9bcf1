"""NIfTI 1 and 2, gzipped or not."""

import math
from pathlib import Path

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from safe_tui.data.images import findings
from safe_tui.data.images.picture import (
    ANY_INTENSITY,
    Picture,
    UnusableError,
    axial,
    is_sheared,
    require_room,
    span_of,
)
from safe_tui.study.image_schema import sides

# nibabel prints what it thinks of a header, which would land on a screen or in a log.
nibabel.imageglobals.logger.disabled = True


def read_nifti(path: Path) -> Picture:
    image = nibabel.load(path, mmap=False)
    assert isinstance(image, nibabel.Nifti1Image)
    shape, header, dtype = image.shape, image.header, image.get_data_dtype()  # type: ignore[no-untyped-call]
    if math.prod(shape[3:]) > 1 or dtype.kind == "c":
        raise UnusableError(
            f"has several values for each voxel ({sides(shape)})",
            "Export the one time point or sequence that the study is about.",
        )
    size = (*shape, 1, 1)[:3]
    require_room(size[::-1], 3 if dtype.names else 1)
    stored = np.asarray(image.dataobj).reshape(size)  # with the header's slope and intercept
    if stored.dtype.names:
        values = np.moveaxis(structured_to_unstructured(stored)[..., :3], -1, 0)
    else:
        values = stored[None]
    found = []
    if not header["sform_code"] and not header["qform_code"]:
        found.append(findings.NO_ORIENTATION)
    if 1 not in size and is_sheared(image.affine):
        found.append(findings.TILTED_SLICES)
    turned = axial(values, image.affine)
    revised = ANY_INTENSITY if 1 in turned.shape[2:] else ()  # a coronal or sagittal slice
    return Picture(turned, span_of(values.dtype), flaws=tuple(found), revised_under=revised)
