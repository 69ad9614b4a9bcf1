"""DICOM: one image, a file of several frames, or a series of files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.errors import InvalidDicomError

from safe_tui.data.images import findings
from safe_tui.data.images.dicom_file import (
    DicomFrame,
    blacken_padding,
    common_span,
    frame_attributes,
    frame_count,
    has_no_pixels,
    read_file,
    read_frames,
)
from safe_tui.data.images.picture import (
    ANY_INTENSITY,
    Flaw,
    Picture,
    Spacing,
    UnusableError,
    as_spacing,
    axial,
    axial_spacing,
    is_sheared,
    require_room,
)

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_SAME_PLACE = 1e-3  # mm
_GAP = 1.5  # times the usual distance between slices
_ONE_SERIES = "Give each series a folder of its own, without its localiser."


@dataclass(frozen=True, eq=False)
class _Slice:
    frame: DicomFrame
    position: NDArray[np.float64] | None
    axes: NDArray[np.float64] | None
    """The directions along a row and down a column, as (2, 3)."""
    number: tuple[int, int] | None
    steps: tuple[float, ...]
    """In mm, as its header gives them: to the next slice, row and column. NaN where it does not."""


def read_series(files: Sequence[Path]) -> Picture:
    if not files:
        raise UnusableError("is a folder without DICOM files", "Name an image, or one series.")
    is_series = len(files) > 1
    headers = {}
    for file in files:
        with _naming(file, is_series):
            if header := _header(file):
                headers[file] = header
    if not headers:
        raise UnusableError("is DICOM without an image, such as a report", "Take it out.")
    first = _require_one_series(list(headers.values()))

    slices: list[_Slice] = []
    for file in headers:
        with _naming(file, is_series):
            slices += _slices(read_file(file), numbered=len(headers) > 1)
    frames = [each.frame for each in slices]
    darkest = blacken_padding(frames)
    values, spacing, found = _stack(slices) if len(slices) > 1 else (_upright(slices[0]), None, [])
    if any(each.has_empty_rescale for each in frames):
        found.append(findings.EMPTY_RESCALE)
    span = common_span(frames)
    is_turned = len(slices) == 1 and not np.array_equal(values, frames[0].values)
    has_padding = any(each.padding is not None for each in frames)
    revised = ("type",) * (span != frames[0].span) + ("image",) * has_padding
    return Picture(
        values,
        span,
        is_ct=first.get("Modality") == "CT",
        flaws=tuple(found),
        series=first.get("SeriesInstanceUID") if len(slices) == 1 else None,
        darkest=darkest,
        revised_under=ANY_INTENSITY if is_turned else revised,
        spacing=spacing,
    )


@contextmanager
def _naming(file: Path, is_series: bool) -> Iterator[None]:
    try:
        yield
    except UnusableError as error:
        which = f"has a slice, {file.name}, that " if is_series else ""
        raise UnusableError(which + error.cause, error.remedy) from None


def _header(path: Path) -> pydicom.Dataset | None:
    """None for an object that has no pixels by its nature."""
    try:
        header = read_file(path, stop_before_pixels=True)
    except (InvalidDicomError, ValueError, EOFError, NotImplementedError):
        header = pydicom.Dataset()
    if "MOSAIC" in (header.get("ImageType") or ()):
        raise UnusableError(
            "is a Siemens mosaic, which tiles the slices of a volume in one picture",
            "Convert it to NIfTI, as dcm2niix does, with one time point in a file.",
        )
    if header.get("Rows") and header.get("Columns"):
        return header
    if has_no_pixels(path):
        return None
    raise UnusableError("is damaged: it describes no image")


def _require_one_series(headers: list[pydicom.Dataset]) -> pydicom.Dataset:
    first = headers[0]
    if len(series := {each.get("SeriesInstanceUID") for each in headers}) > 1:
        raise UnusableError(f"holds {len(series)} series", _ONE_SERIES)
    if len({(each.Rows, each.Columns) for each in headers}) > 1:
        raise UnusableError("holds slices of several sizes", _ONE_SERIES)
    is_grey = str(first.get("PhotometricInterpretation")).startswith("MONOCHROME")
    require_room((sum(map(frame_count, headers)), first.Rows, first.Columns), 1 if is_grey else 3)
    return first


def _slices(file: pydicom.Dataset, *, numbered: bool) -> Iterator[_Slice]:
    number = file.get("InstanceNumber") if numbered else 0
    for at, frame in enumerate(read_frames(file)):
        position = frame_attributes(file, at, "PlanePositionSequence").get("ImagePositionPatient")
        axes = frame_attributes(file, at, "PlaneOrientationSequence").get("ImageOrientationPatient")
        yield _Slice(
            frame,
            np.array(position, float) if position else None,
            np.array(axes, float).reshape(2, 3) if axes else None,
            None if number is None else (int(number), at),
            _steps(frame_attributes(file, at, "PixelMeasuresSequence")),
        )


def _steps(measures: pydicom.Dataset) -> tuple[float, ...]:
    """A fault here spoils no pixel. SliceThickness is no step, since slices may overlap."""
    between = down = across = np.nan
    with suppress(Exception):  # pydicom parses a value only now, and raises errors of every kind
        down, across = map(float, measures.PixelSpacing)
    with suppress(Exception):
        between = abs(float(measures.SpacingBetweenSlices))
    return between, down, across


def _affine(step: NDArray[np.float64], axes: NDArray[np.float64]) -> NDArray[np.float64]:
    affine = np.eye(4)
    affine[:3, :3] = np.column_stack([step, axes[1], axes[0]])
    return _LPS_TO_RAS @ affine


def _upright(only: _Slice) -> NDArray[np.float32]:
    # Some converters fill the orientation with zeros.
    if only.axes is None or not np.linalg.norm(normal := np.cross(*only.axes)) > 0.5:
        return only.frame.values
    turned = axial(only.frame.values[:, None], _affine(normal, only.axes))
    return turned.squeeze(turned.shape.index(1, 1))


def _stack(slices: list[_Slice]) -> tuple[NDArray[np.float32], Spacing | None, list[Flaw]]:
    """A volume in the order of the slices' places in the patient, never of their files' names."""
    positions = [each.position for each in slices if each.position is not None]
    axes = [each.axes for each in slices if each.axes is not None]
    stated = np.array([each.steps for each in slices])
    is_shared = np.isclose(stated, stated[0], rtol=0.01, atol=0).all(axis=0)
    between, down, across = np.where(is_shared, stated.min(axis=0), np.nan).tolist()
    if len(positions) < len(slices) or len(axes) < len(slices):
        numbered = {each.number: each.frame.values for each in slices if each.number}
        if len(numbered) < len(slices):
            raise UnusableError("has slices with no position or number", "Export it with them.")
        values = np.stack([numbered[at] for at in sorted(numbered)], axis=1)
        return values, as_spacing((between, down, across)), [findings.NO_POSITIONS]
    if not np.allclose(axes, axes[0], atol=0.01):
        raise UnusableError("holds slices in several planes", _ONE_SERIES)
    normal = np.cross(*axes[0])
    heights = np.array(positions) @ normal
    order, steps = np.argsort(heights), np.diff(np.sort(heights))
    if steps.min() < _SAME_PLACE:
        raise UnusableError(
            "has several slices in one place", "Export one phase or echo, and each slice once."
        )
    found = [findings.UNEVEN_SLICES] if steps.max() > _GAP * steps.min() else []
    if is_sheared(_affine(positions[order[-1]] - positions[order[0]], axes[0])):
        found.append(findings.TILTED_SLICES)
    values = np.stack([slices[at].frame.values for at in order], axis=1)
    affine = _affine(normal, axes[0])
    return axial(values, affine), axial_spacing((steps.mean(), down, across), affine), found
