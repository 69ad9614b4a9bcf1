"""PNG, JPEG, TIFF and BMP. A TIFF of several pages is a volume."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError
from PIL.TiffImagePlugin import BITSPERSAMPLE, PHOTOMETRIC_INTERPRETATION, TiffImageFile

from safe_tui.data.images.picture import (
    MAX_PIXELS,
    Flaw,
    Picture,
    UnusableError,
    require_room,
    span_of,
)
from safe_tui.findings import Doubt

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP")  # some of Pillow's other decoders run programs
_GREY_MODES = ("1", "L", "I", "F", "I;16", "I;16L", "I;16B")
UNREAD_PAGES = Flaw(
    Doubt.UNREAD_FILES,
    "had further pages or frames, which are not read",
    "Save each image as a file of its own, or a volume as a TIFF whose pages have one size.",
)


def read_bitmap(path: Path) -> Picture:
    try:
        # Given a path, Pillow maps the file into memory, and scrambles a TIFF that is on its side.
        with path.open("rb") as stream, Image.open(stream, formats=_FORMATS) as file:
            if isinstance(file, TiffImageFile):
                return _read_tiff(file)
            require_room((file.height, file.width))
            is_animated = file.format == "PNG" and getattr(file, "is_animated", False)
            values = _upright(file)
    except Image.DecompressionBombError:
        raise UnusableError(
            f"is over the limit of {MAX_PIXELS:,} pixels", "Export it smaller."
        ) from None
    except UnidentifiedImageError:
        raise UnusableError("is damaged, or is no PNG, JPEG or TIFF that can be read") from None
    return Picture(values, span_of(values.dtype), flaws=(UNREAD_PAGES,) if is_animated else ())


def _read_tiff(file: TiffImageFile) -> Picture:
    size, bits = file.size, file.tag_v2.get(BITSPERSAMPLE, (1,))[0]
    white_is_zero = file.tag_v2.get(PHOTOMETRIC_INTERPRETATION) == 0
    sizes = [page.size for page in ImageSequence.Iterator(file)]
    pages = [at for at, each in enumerate(sizes) if each == size]
    # Smaller pages are thumbnails, or the levels of a pyramid.
    has_larger = any(width > size[0] or height > size[1] for width, height in sizes)
    file.seek(0)
    require_room((len(pages), *size[::-1]), 1 if file.mode in _GREY_MODES else 3)
    slices = []
    for at in pages:
        file.seek(at)
        slices.append(_upright(file))
    values = np.stack(slices, axis=1) if len(slices) > 1 else slices[0]
    span = span_of(values.dtype)
    if span and span[1] > 255:  # Pillow brings only shallower files to its own scale
        span = 0, 2**bits - 1
        values = span[1] - values if white_is_zero else values
    return Picture(values, span, flaws=(UNREAD_PAGES,) if has_larger else ())


def _upright(image: Image.Image) -> NDArray[Any]:
    """Channels first, turned as the EXIF data says, and without transparency."""
    image.load()
    image = ImageOps.exif_transpose(image)
    if image.mode in _GREY_MODES:
        values = np.asarray(image.convert("L") if image.mode == "1" else image)
        return values[None]
    return np.moveaxis(np.asarray(image.convert("RGB")), -1, 0)
