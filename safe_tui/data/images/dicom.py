"""DICOM: one image, a file of several frames, or a series of files."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.errors import InvalidDicomError
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
from pydicom.pixels.utils import iter_pixels
from pydicom.uid import ImplicitVRLittleEndian

from safe_tui.data.images.orientation import axial
from safe_tui.data.images.picture import Picture, Span, UnusableError, require_room

logging.getLogger("pydicom").propagate = False  # it quotes headers, which belong in no log

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_SAME_PLACE = 1e-3  # mm
_GAP = 1.5  # times the usual distance between slices
_ONE_SERIES = "Give each series a folder of its own, without its localiser."


@dataclass(frozen=True, eq=False)
class _Slice:
    values: NDArray[np.float32]
    span: Span
    position: NDArray[np.float64] | None
    axes: NDArray[np.float64] | None
    """The directions along a row and down a column, as (2, 3)."""
    number: tuple[int, int] | None


def has_frames(path: Path) -> bool:
    """Whether a file is a volume by itself. A damaged one is named later, with its series."""
    try:
        return _frames(_read(path, stop_before_pixels=True)) > 1
    except Exception:
        return False


def read_series(files: Sequence[Path]) -> Picture:
    if not files:
        raise UnusableError("is a folder without DICOM files", "Name an image, or one series.")
    headers = [_header(file, named=len(files) > 1) for file in files]
    first = headers[0]
    if len(series := {each.get("SeriesInstanceUID") for each in headers}) > 1:
        raise UnusableError(f"holds {len(series)} series", _ONE_SERIES)
    if len({(each.Rows, each.Columns) for each in headers}) > 1:
        raise UnusableError("holds slices of several sizes", _ONE_SERIES)
    is_grey = str(first.get("PhotometricInterpretation")).startswith("MONOCHROME")
    require_room((sum(map(_frames, headers)), first.Rows, first.Columns), 1 if is_grey else 3)

    slices = [each for file in files for each in _slices(file, named=len(files) > 1)]
    spans = {each.span for each in slices}
    span, is_ct = spans.pop() if len(spans) == 1 else None, first.get("Modality") == "CT"
    if len(slices) == 1:
        return Picture(slices[0].values, span, is_ct, series=series.pop())
    values, doubt = _stack(slices)
    return Picture(values, span, is_ct, doubt)


def _read(path: Path, *, stop_before_pixels: bool = False) -> pydicom.Dataset:
    # Forced, because old scanners write no preamble.
    file = pydicom.dcmread(path, force=True, stop_before_pixels=stop_before_pixels)
    if "TransferSyntaxUID" not in file.file_meta:
        file.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    return file


def _which(path: Path, named: bool) -> str:
    return f"has a slice, {path.name}, that " if named else ""


def _header(path: Path, *, named: bool) -> pydicom.Dataset:
    try:
        header = _read(path, stop_before_pixels=True)
        if header.get("Rows") and header.get("Columns"):
            return header
    except (InvalidDicomError, ValueError, EOFError, NotImplementedError):
        pass
    raise UnusableError(
        f"{_which(path, named)}is damaged, or is DICOM without an image",
        "Export it again, or take it out.",
    )


def _frames(header: pydicom.Dataset) -> int:
    return max(1, int(header.get("NumberOfFrames") or 1))


def _slices(path: Path, *, named: bool) -> Iterator[_Slice]:
    file = _read(path)
    syntax = file.file_meta.TransferSyntaxUID
    try:
        frames = list(iter_pixels(file))
    except (RuntimeError, ValueError, AttributeError, NotImplementedError):
        if syntax.is_transfer_syntax and syntax.is_compressed:
            raise UnusableError(
                f"{_which(path, named)}cannot be decoded from {syntax.name}",
                "Export it uncompressed, or install a decoder: pip install python-gdcm",
            ) from None
        raise UnusableError(
            f"{_which(path, named)}is damaged: its pixels are cut short or ill described",
            "Export it again, or take it out.",
        ) from None
    for at, frame in enumerate(frames):
        values, span = _physical(frame, file, _part(file, at, "PixelValueTransformationSequence"))
        position = _part(file, at, "PlanePositionSequence").get("ImagePositionPatient")
        axes = _part(file, at, "PlaneOrientationSequence").get("ImageOrientationPatient")
        number = file.get("InstanceNumber") if named else 0
        yield _Slice(
            values,
            span,
            np.array(position, float) if position else None,
            np.array(axes, float).reshape(2, 3) if axes else None,
            None if number is None else (int(number), at),
        )


def _part(file: pydicom.Dataset, frame: int, sequence: str) -> pydicom.Dataset:
    """Where a frame's attributes are: enhanced DICOM keeps them in functional groups."""
    own = file.get("PerFrameFunctionalGroupsSequence") or []
    for group in (*own[frame : frame + 1], *(file.get("SharedFunctionalGroupsSequence") or [])):
        if items := group.get(sequence):
            found: pydicom.Dataset = items[0]
            return found
    return file


def _physical(
    stored: NDArray[Any], file: pydicom.Dataset, rescale: pydicom.Dataset
) -> tuple[NDArray[np.float32], Span]:
    """Values in the modality's units, channels first, and the span that they can have."""
    bits = file.get("BitsStored", 0)
    if file.PhotometricInterpretation == "PALETTE COLOR":
        stored = apply_color_lut(stored, file)
        bits = 8 * stored.itemsize
    if stored.ndim == 3:  # pydicom has turned YBR into RGB
        return np.moveaxis(stored[..., :3], -1, 0).astype(np.float32), (0, 2**bits - 1)
    lowest = -(2 ** (bits - 1)) if file.get("PixelRepresentation") else 0
    ends = apply_modality_lut(np.array([lowest, lowest + 2**bits - 1]), rescale)
    low, high = float(ends.min()), float(ends.max())
    values = apply_modality_lut(stored, rescale).astype(np.float64)
    if file.PhotometricInterpretation == "MONOCHROME1":  # where the lowest value is white
        values = low + high - values
    return values[None].astype(np.float32), (low, high)


def _stack(slices: list[_Slice]) -> tuple[NDArray[np.float32], str | None]:
    """A volume in the order of the slices' places in the patient, never of their files' names."""
    positions = [each.position for each in slices if each.position is not None]
    axes = [each.axes for each in slices if each.axes is not None]
    if len(positions) < len(slices) or len(axes) < len(slices):
        numbered = {each.number: each.values for each in slices if each.number}
        if len(numbered) < len(slices):
            raise UnusableError("has slices with no position or number", "Export it with them.")
        values = np.stack([numbered[number] for number in sorted(numbered)], axis=1)
        return values, "slices with no position, stacked by their numbers"
    if not np.allclose(axes, axes[0], atol=0.01):
        raise UnusableError("holds slices in several planes", _ONE_SERIES)
    along_row, down_column = axes[0]
    normal = np.cross(along_row, down_column)
    heights = np.array(positions) @ normal
    steps = np.diff(np.sort(heights))
    if steps.min() < _SAME_PLACE:
        raise UnusableError(
            "has several slices in one place", "Export one phase or echo, and each slice once."
        )
    affine = np.eye(4)
    affine[:3, :3] = np.column_stack([normal, down_column, along_row])
    values = np.stack([slices[at].values for at in np.argsort(heights)], axis=1)
    has_gap = steps.max() > _GAP * steps.min()
    doubt = "unevenly spaced slices, as when one is missing" if has_gap else None
    return axial(values, _LPS_TO_RAS @ affine), doubt
