"""NIfTI 1 and 2, gzipped or not."""

# mypy: disable-error-code="no-untyped-call"

import math
from pathlib import Path

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from safe_tui.data.images import findings
from safe_tui.data.images.picture import (
    ANY_INTENSITY,
    Picture,
    Spacing,
    UnusableError,
    axial,
    axial_spacing,
    is_sheared,
    require_room,
    span_of,
)
from safe_tui.study.image_schema import sides

# nibabel prints what it thinks of a header, which would land on a screen or in a log.
nibabel.imageglobals.logger.disabled = True

_MILLIMETRES = {1: 1000.0, 3: 0.001}  # in a metre and a micron. Files that name no unit mean mm


def read_nifti(path: Path) -> Picture:
    image = nibabel.load(path, mmap=False)
    assert isinstance(image, nibabel.Nifti1Image)
    shape, header, dtype = image.shape, image.header, image.get_data_dtype()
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
    return Picture(
        turned,
        span_of(values.dtype),
        flaws=tuple(found),
        revised_under=revised,
        spacing=_spacing(path, image),
    )


def _spacing(path: Path, image: nibabel.Nifti1Image) -> Spacing | None:
    """None where the header gives none, or two that disagree."""
    with nibabel.openers.ImageOpener(str(path)) as file:  # loading made 1 of a step of 0
        header = type(image.header).from_fileobj(file, check=False)
    stated = np.abs(header["pixdim"][1:4].astype(np.float64))
    steps = np.linalg.norm(image.affine[:3, :3], axis=0) if header["sform_code"] else stated
    is_placed = header["sform_code"] or header["qform_code"]
    if not is_placed and (stated == 1).all():  # as a header is before anything is filled in
        return None
    leeway = 0.2 if is_sheared(image.affine) else 0.01  # a tilt lengthens the sform's step
    if stated.all() and not np.allclose(steps, stated, rtol=leeway, atol=0):
        return None
    unit = _MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1.0)
    return axial_spacing((steps * unit).tolist(), image.affine)
