"""Turns a picture into a model's input, as the study says.

Every step is one that IEEE 754 rounds in one way, in a fixed order. So the inputs, and the
commitment to a test set, have the same bits on any machine.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.images.picture import Picture, Span, UnusableError
from safe_tui.study.image_schema import ImageSchema, millimetres, sides

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601
_LONGEST = 2**16  # voxels along a side, before it is cropped


def prepare(picture: Picture, schema: ImageSchema) -> NDArray[np.float32]:
    values = in_dimensions(picture, len(schema.size))
    low, high = _black_and_white(picture, schema)
    image = values.astype(np.float32)
    image -= np.float32(low)
    image /= np.float32(high - low) or np.float32(1)
    image.clip(0, 1, out=image)
    if schema.channels == 1 and len(image) == 3:
        red, green, blue = image
        grey = red if is_grey(image) else red * _LUMA[0] + green * _LUMA[1] + blue * _LUMA[2]
        image = grey[None]
    image = resize(image, schema.size, _resampled_size(picture, schema))
    by_channel = (-1, *[1] * len(schema.size))
    mean, std = (
        np.array(each, np.float32).reshape(by_channel) for each in (schema.mean, schema.std)
    )
    inputs = np.empty(schema.shape, np.float32)
    inputs[:] = (image - mean) / std + np.float32(0)  # -0.0 has other bytes than 0.0
    return inputs


def is_grey(values: NDArray[Any]) -> bool:
    return len(values) == 1 or bool((values[1:] == values[0]).all())


def in_dimensions(picture: Picture, dimensions: int) -> NDArray[Any]:
    """The picture's values, if it is what the study reads. A volume of one slice is flat."""
    values, size = picture.values, picture.size
    if len(size) == 3 and 1 in size:
        values = values.squeeze(1 + size.index(1))
    if values.ndim - 1 < dimensions:
        raise UnusableError(
            "is a flat image, and the study reads volumes",
            "Give NIfTI files, or a folder for each DICOM series.",
        )
    if values.ndim - 1 > dimensions:
        raise UnusableError(
            f"is a volume of {sides(size)}, and the study reads flat images",
            "Export the slice that the study is about.",
        )
    if values.dtype.kind == "f" and not -1e30 < float(values.min()) <= float(values.max()) < 1e30:
        raise UnusableError("has pixels that are NaN or infinite", "Give them a value, such as 0.")
    return values


def _black_and_white(picture: Picture, schema: ImageSchema) -> Span:
    if schema.window:
        return schema.window
    if schema.intensity == "type" and picture.span:
        return picture.span
    low, high = picture.extremes()
    if schema.intensity == "image":
        return low, high
    if low < 0 or high > 1:
        raise UnusableError(
            f"has values from {low:g} to {high:g} and no bit depth that says what white is",
            "Save it with 8 or 16 unsigned bits, or from 0 to 1. "
            'A study with data.intensity = "image" or "window" takes any values.',
        )
    return 0, 1


def require_spacing(picture: Picture) -> tuple[float, ...]:
    if not picture.spacing:
        raise UnusableError(
            "has no voxel spacing, or several that disagree, and the study resamples volumes",
            "Give DICOM with positions and one PixelSpacing, or NIfTI whose pixdim and sform "
            "agree. Arrays and TIFF stacks suit only a study without data.spacing.",
        )
    return picture.spacing


def _resampled_size(picture: Picture, schema: ImageSchema) -> tuple[int, ...]:
    """How many of the study's voxels the whole picture takes."""
    if not schema.spacing:
        return schema.size
    spacing = require_spacing(picture)
    lengths = np.multiply(picture.size, spacing) / schema.spacing
    if lengths.max() > _LONGEST:
        raise UnusableError(
            f"has voxels of {millimetres(spacing)}, and the study's are "
            f"{millimetres(schema.spacing)}",
            "Correct the spacing or its unit in the file's header.",
        )
    return tuple(max(1, int(length + 0.5)) for length in lengths)


def resize(
    image: NDArray[np.float32], size: tuple[int, ...], whole: tuple[int, ...] | None = None
) -> NDArray[np.float32]:
    """Linear interpolation that widens when it shrinks, so that every pixel counts.

    With `whole`, the image is stretched to that, and cropped or padded to `size` about its centre.
    """
    for axis, (side, length) in enumerate(zip(size, whole or size, strict=True), 1):
        start, kept = max(0, length - side) // 2, min(side, length)
        if image.shape[axis] != length:
            along = (-1, *[1] * (image.ndim - axis - 1))
            resized = np.zeros((*image.shape[:axis], kept, *image.shape[axis + 1 :]), np.float32)
            taps = (each[:, start : start + kept] for each in _taps(image.shape[axis], length))
            for places, weights in zip(*taps, strict=True):
                resized += image.take(places, axis) * weights.reshape(along)
            image = resized
        elif kept < length:
            image = image.take(np.arange(start, start + kept), axis)
    if any(lacking := np.subtract(size, image.shape[1:]).tolist()):
        image = np.pad(image, [(0, 0), *((each // 2, each - each // 2) for each in lacking)])
    return image


@lru_cache(maxsize=64)
def _taps(old: int, new: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """The old pixels that make each new one, and their weights, both as (taps, new)."""
    # In units of 1 / (2 * new) old pixels, every distance is a whole number.
    reach, centres = 2 * max(old, new), (2 * np.arange(new) + 1) * old
    first = (centres - reach - new) // (2 * new) + 1
    places = first + np.arange(-(-reach // new))[:, None]
    weights = np.maximum(reach - np.abs((2 * places + 1) * new - centres), 0)
    weights[(places < 0) | (places >= old)] = 0
    return places.clip(0, old - 1), (weights / weights.sum(axis=0)).astype(np.float32)
