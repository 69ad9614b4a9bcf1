"""A decoded image or volume, in one orientation, whatever its format was."""

# mypy: disable-error-code="no-untyped-call"

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.errors import InputError
from safe_tui.findings import Doubt, Finding, listing
from safe_tui.study.image_schema import sides
from safe_tui.text import counted

MAX_PIXELS = 2**26  # of one flat image or slice
MAX_VOXELS = 2**28  # of one volume, each colour counted

ANY_INTENSITY = ("type", "image", "window")

Span = tuple[float, float]
Spacing = tuple[float, ...]
"""From one voxel's centre to the next, in millimetres."""

_AXIAL = ("S", "P", "L")  # slices from the feet up, rows from the front, columns from the right
_SHEAR = np.sin(np.radians(2))  # less may come from rounded positions


@dataclass(frozen=True)
class Flaw:
    """What can be wrong with one image that is read all the same."""

    name: str
    """A name of `Doubt` makes it a doubt, and any other a notice."""
    cause: str
    """It reads on from "3 of 20 images"."""
    remedy: str = ""

    def finding(self, images: list[str], total: int, *, only_if: bool = True) -> Finding:
        share = f"{len(images):,} of {counted(total, 'image')}"
        cause = f"{share} {self.cause}: {listing(images, 3)}."
        if isinstance(self.name, Doubt):
            return Finding.doubt(self.name, cause, self.remedy, only_if=only_if)
        return Finding.notice(self.name, cause, self.remedy)


class UnusableError(InputError):
    """One image cannot be used. The cause reads on from the image's name."""

    def __init__(self, cause: str, remedy: str = "Export it again, or take it out.") -> None:
        super().__init__(cause, remedy)


@dataclass(frozen=True, eq=False)
class Picture:
    values: NDArray[Any]
    """(channels, height, width) or (channels, depth, height, width). Larger is brighter."""
    span: Span | None
    """The values that the file's bit depth can hold, where that means black and white."""
    is_ct: bool = False
    flaws: tuple[Flaw, ...] = ()
    series: str | None = None
    """The DICOM series that a single image belongs to."""
    darkest: float | None = None
    """The image's own lowest value, where padding lies below it."""
    revised_under: tuple[str, ...] = ()
    """The values of `data.intensity` under which release 0.1.0 gave a model other inputs."""
    spacing: Spacing | None = None
    """Of a volume, along the axes of `values`."""

    @property
    def size(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    def extremes(self) -> Span:
        """The darkest and the brightest value, without the padding."""
        darkest = float(self.values.min()) if self.darkest is None else self.darkest
        return darkest, float(self.values.max())


def span_of(dtype: np.dtype[Any]) -> Span | None:
    if dtype.kind == "b":
        return 0, 1
    return (0, 256**dtype.itemsize - 1) if dtype.kind == "u" and dtype.itemsize <= 2 else None


def require_room(size: tuple[int, ...], channels: int = 1) -> None:
    """Called with what a header declares, before any pixel is decoded."""
    if min(size) < 1:
        raise UnusableError("has no pixels", "Export it again.")
    for amount, limit in (
        (math.prod(size[-2:]), MAX_PIXELS),
        (math.prod(size) * channels, MAX_VOXELS),
    ):
        if amount > limit:
            raise UnusableError(
                f"is {sides(size)}, over the limit of {limit:,} pixels", "Export it smaller."
            )


def axial(values: NDArray[Any], affine: NDArray[np.float64]) -> NDArray[Any]:
    """`values` is (channels, i, j, k), and `affine` takes (i, j, k) to RAS coordinates.

    Axes are only swapped and flipped, so an oblique scan goes to the nearest orientation.
    A single coronal or sagittal slice has the head at its top, as viewers show it.
    """
    from nibabel import orientations

    turned: NDArray[Any] = orientations.apply_orientation(np.moveaxis(values, 0, -1), _turn(affine))
    return np.moveaxis(turned[::-1] if 1 in turned.shape[1:3] else turned, -1, 0)


def axial_spacing(steps: Sequence[float], affine: NDArray[np.float64]) -> Spacing | None:
    """The steps along (i, j, k), in the order that `axial` gives to the axes."""
    return as_spacing([steps[axis] for axis in np.argsort(_turn(affine)[:, 0])])


def as_spacing(steps: Sequence[float]) -> Spacing | None:
    """Rounded, so that neither a header's precision nor a machine's arithmetic moves a voxel."""
    if not all(0 < step < math.inf for step in steps):
        return None
    return tuple(float(f"{step:.5g}") for step in steps)


def _turn(affine: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each axis, its new place and whether it is flipped."""
    from nibabel import orientations

    turn: NDArray[np.float64] = orientations.ornt_transform(
        orientations.io_orientation(affine), orientations.axcodes2ornt(_AXIAL)
    )
    return turn


def is_sheared(affine: NDArray[np.float64]) -> bool:
    """Whether the axes of a grid are not at right angles."""
    axes = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    return bool(np.abs(axes.T @ axes - np.eye(3)).max() > _SHEAR)
