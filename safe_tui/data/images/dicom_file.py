"""One DICOM file: what its header says, and its pixels as values in the modality's units."""

import logging
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import uid
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
from pydicom.pixels.utils import pixel_array

from safe_tui.data.images import lossless_jpeg
from safe_tui.data.images.picture import Span, UnusableError
from safe_tui.extras import require

logging.getLogger("pydicom").propagate = False  # it quotes headers, which belong in no log

_SYNTAXES: dict[tuple[bool | None, bool | None], uid.UID] = {
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}

_DECODERS = {
    # Neither Pillow nor GDCM reads JPEG of 12 bits.
    uid.JPEGExtended12Bit: ("libjpeg", "pylibjpeg pylibjpeg-libjpeg"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, ("openjpeg", "pylibjpeg pylibjpeg-openjpeg")),
}
"""For each compression that Pillow may fail at: a module that reads it, and its packages."""
_PLUGINS = "pylibjpeg", "pillow", "pydicom"
"""pydicom would try GDCM first, which a damaged file can crash, and which rounds JPEG otherwise."""
_UNDERSHOOT = 0.1  # how far noise and filters reach below zero, as a share of the largest value
_APART = 0.005  # of the image's range. Padding that is nearer is the image's own black or white


def read_file(path: Path, *, stop_before_pixels: bool = False) -> pydicom.Dataset:
    # Forced, because old scanners write no preamble and no file meta.
    file = pydicom.dcmread(path, force=True, stop_before_pixels=stop_before_pixels)
    if not file.file_meta.get("TransferSyntaxUID"):
        detected = _SYNTAXES.get(file.original_encoding, uid.ImplicitVRLittleEndian)
        file.file_meta.TransferSyntaxUID = detected
    return file


def frame_count(header: pydicom.Dataset) -> int:
    return max(1, int(header.get("NumberOfFrames") or 1))


def peek(path: Path, *keywords: str) -> list[str]:
    """Some attributes, as text. A damaged file has none here, and is named when it is decoded."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they quote headers, and would end up in a log
            header = read_file(path, stop_before_pixels=True)
            return [str(header.get(keyword) or "").strip() for keyword in keywords]
    except Exception:
        return [""] * len(keywords)


def has_frames(path: Path) -> bool:
    """Whether a file is a volume by itself."""
    (frames,) = peek(path, "NumberOfFrames")
    return frames.isdecimal() and int(frames) > 1


def has_no_pixels(path: Path) -> bool:
    """Whether it is a report, a viewer's state or the like, and not an image that is cut short."""
    kind, instance, rows = peek(path, "SOPClassUID", "SOPInstanceUID", "Rows")
    if rows or not kind or not instance:
        return False
    return "Image" not in uid.UID(kind, pydicom.config.IGNORE).name


def frame_attributes(file: pydicom.Dataset, frame: int, sequence: str) -> pydicom.Dataset:
    """Where a frame's attributes are: enhanced DICOM keeps them in functional groups."""
    own = file.get("PerFrameFunctionalGroupsSequence") or []
    for group in (*own[frame : frame + 1], *(file.get("SharedFunctionalGroupsSequence") or [])):
        if items := group.get(sequence):
            found: pydicom.Dataset = items[0]
            return found
    return file


@dataclass(frozen=True, eq=False)
class DicomFrame:
    values: NDArray[np.float32]
    """Channels first. Larger is brighter."""
    span: Span | None
    """Of the values that its type can hold."""
    unsigned_span: Span | None
    """The same, if as many bits had been stored without a sign."""
    stored_range: Span = (0, 0)
    """Of its stored values, without the padding."""
    padding: NDArray[np.bool_] | None = None
    has_empty_rescale: bool = False


def read_frames(file: pydicom.Dataset) -> list[DicomFrame]:
    stored = _decode(file)
    if file.PhotometricInterpretation == "PALETTE COLOR":
        return [_colour(*_through_palette(each[..., 0], file)) for each in stored]
    if stored.shape[-1] > 1:  # pydicom has turned YBR into RGB
        return [_colour(each, file.BitsStored) for each in stored]
    return [
        _grey(each[..., 0], file, frame_attributes(file, at, "PixelValueTransformationSequence"))
        for at, each in enumerate(stored)
    ]


def common_span(frames: Sequence[DicomFrame]) -> Span | None:
    """Equal values get one scale, so a sign counts only where the image makes use of it."""
    lowest = min(each.stored_range[0] for each in frames)
    highest = max(each.stored_range[1] for each in frames)
    uses_sign = lowest < -_UNDERSHOOT * max(highest, 0)
    spans = {each.span if uses_sign else each.unsigned_span for each in frames}
    return spans.pop() if len(spans) == 1 else None


def blacken_padding(frames: Sequence[DicomFrame]) -> float | None:
    """Blacken bright padding. Gives the image's own darkest value, if padding lies below it."""
    if all(each.padding is None for each in frames):
        return None
    darkest, brightest = np.inf, -np.inf
    for frame in frames:
        own = frame.values if frame.padding is None else frame.values[0][~frame.padding]
        darkest = min(darkest, float(own.min(initial=np.inf)))
        brightest = max(brightest, float(own.max(initial=-np.inf)))
    if darkest > brightest:
        return None
    margin = _APART * (brightest - darkest)
    for frame in frames:
        frame.values[frame.values > brightest + margin] = frame.span[0] if frame.span else darkest
    is_apart = any(each.values.min() < darkest - margin for each in frames)
    return darkest if is_apart else None


def _decode(file: pydicom.Dataset) -> NDArray[Any]:
    """As (frames, rows, columns, samples)."""
    try:
        return _pixels(file).reshape(-1, file.Rows, file.Columns, file.SamplesPerPixel)
    except (RuntimeError, ValueError, AttributeError, NotImplementedError):
        syntax = file.file_meta.TransferSyntaxUID
    if syntax.is_transfer_syntax and not syntax.is_compressed:
        raise UnusableError("is damaged: its pixels are cut short or ill described")
    module, packages = _DECODERS.get(syntax, ("", ""))
    if module and not find_spec(module):
        raise UnusableError(
            f"cannot be decoded from {syntax.name}",
            f"Export it uncompressed, or install a decoder: pip install {packages}",
        )
    raise UnusableError(
        f"is damaged, or cannot be decoded from {syntax.name}", "Export it again, uncompressed."
    )


def _pixels(file: pydicom.Dataset) -> NDArray[Any]:
    # Not iter_pixels, which fails on JPEG 2000 whose sign needs correcting.
    syntax = file.file_meta.TransferSyntaxUID
    if syntax in lossless_jpeg.SYNTAXES:
        require("imaging", "gdcm", needed_by="Reading JPEG Lossless or JPEG-LS")
        return lossless_jpeg.decode(file)
    if not syntax.is_compressed:
        return pixel_array(file)
    for plugin in _PLUGINS:
        with suppress(RuntimeError, ValueError):
            return pixel_array(file, decoding_plugin=plugin)
    raise ValueError("no decoder reads it")


def _through_palette(stored: NDArray[Any], file: pydicom.Dataset) -> tuple[NDArray[Any], int]:
    """The colours, and their bit depth."""
    entries, first, _ = file.RedPaletteColorLookupTableDescriptor
    colours = apply_color_lut(stored, file)
    palette = apply_color_lut(np.arange(first, first + (entries or 2**16)), file)[..., :3]
    is_big_endian = not file.file_meta.TransferSyntaxUID.is_little_endian
    if is_big_endian and "RedPaletteColorLookupTableData" in file:  # pydicom leaves it unswapped
        colours, palette = colours.byteswap(), palette.byteswap()
    # Entries of 8 bits may lie in words of 16 (PS3.3 C.7.6.3.1.5), whatever the descriptor says.
    return colours, 8 if palette.max() < 256 else 16


def _colour(stored: NDArray[Any], bits: int) -> DicomFrame:
    span = 0, 2**bits - 1
    return DicomFrame(np.moveaxis(stored[..., :3], -1, 0).astype(np.float32), span, span)


def _grey(stored: NDArray[Any], file: pydicom.Dataset, attributes: pydicom.Dataset) -> DicomFrame:
    rescale = {"RescaleSlope": 1, "RescaleIntercept": 0}
    given = {key: value for key in rescale if (value := attributes.get(key)) not in (None, "")}
    is_empty = len(given) < len(rescale) and any(key in attributes for key in rescale)
    slope, intercept = map(float, (rescale | given).values())

    def rescaled(numbers: NDArray[Any]) -> NDArray[np.float64]:
        if attributes.get("ModalityLUTSequence"):
            return apply_modality_lut(numbers, attributes).astype(np.float64)
        return numbers.astype(np.float64) * slope + intercept

    values = rescaled(stored)
    if stored.dtype.kind == "f":
        return DicomFrame(values[None].astype(np.float32), None, None, has_empty_rescale=is_empty)
    steps = np.array([0, 2**file.BitsStored - 1])
    lowest = -(2 ** (file.BitsStored - 1)) if file.get("PixelRepresentation") else 0
    ends = np.array([rescaled(steps + lowest), rescaled(steps)])
    if file.PhotometricInterpretation == "MONOCHROME1":  # where the lowest value is white
        values, ends = ends[0].sum() - values, np.array([ends[0], ends[0].sum() - ends[1]])
    span, unsigned_span = ((float(each.min()), float(each.max())) for each in ends)
    padding = _padding(stored, file)
    own = stored if padding is None else stored[~padding]
    stored_range = float(own.min(initial=0)), float(own.max(initial=0))
    return DicomFrame(
        values[None].astype(np.float32), span, unsigned_span, stored_range, padding, is_empty
    )


def _padding(stored: NDArray[Any], file: pydicom.Dataset) -> NDArray[np.bool_] | None:
    """It is given in stored values, as one value or as the ends of a range (PS3.3 C.7.5.1.1.2)."""
    ends = [file.get(key) for key in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    if not isinstance(ends[0], int):
        return None
    # The cast mends a negative value that was written as an unsigned one.
    limits = np.array([end for end in ends if isinstance(end, int)]).astype(stored.dtype)
    padding: NDArray[np.bool_] = (stored >= limits.min()) & (stored <= limits.max())
    return padding if padding.any() else None
