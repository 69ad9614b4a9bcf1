"""What an operator should hear about images that can be read, but may not be what was meant."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.images.folders import looks_like_mask
from safe_tui.data.images.picture import Flaw, Picture
from safe_tui.data.images.preparing import in_dimensions, is_grey
from safe_tui.data.images.spacing import TOLERATED_SHARES, spacing_flaws
from safe_tui.findings import FLOOR, TOLERATED, Doubt, Finding, listing
from safe_tui.study.image_schema import ImageSchema, sides

Purpose = Literal["train", "test", "predict"]

_STRETCH = 1.5
_STRETCH_TO_SQUARE = 2  # a square size is often chosen for the network's sake


_BLANK = Flaw(
    Doubt.BLANK_IMAGES,
    "came out with one value throughout",
    "Take them out if they are empty. If they are not, export them in the study's units.",
)
_STRETCHED = Flaw(
    Doubt.OTHER_PROPORTIONS,
    "had other proportions than the study's size, which stretches them",
    "Crop and turn them as the test images are, or have the study set data.size to match.",
)
_SAME_SERIES = Flaw(
    Doubt.SLICES_AS_IMAGES,
    "belonged to the DICOM series of an earlier one, yet each would count as a patient",
    "Give the one slice that the study is about, or have the study read volumes.",
)
_MASK = Flaw(
    Doubt.MASKS_AS_IMAGES,
    "had only a few values, unlike the rest, as segmentation masks do",
    "Take the masks out.",
)
_NEGATIVE_BLACK = Flaw(
    Doubt.OTHER_INTENSITIES,
    "had black below zero, unlike the rest, so equal values are scaled differently",
    'Export them alike, or have the study set data.intensity to "image" or "window".',
)
_COLOURED = Flaw("other-colours", "had colour, and the study reads them as grey")
_GREY = Flaw("other-colours", "had no colour, and the study reads colour images")
EMPTY_RESCALE = Flaw(
    "empty-rescale", "had no value for RescaleSlope or RescaleIntercept, which stand for 1 and 0"
)
UNEVEN_SLICES = Flaw(
    Doubt.UNEVEN_SLICES,
    "had unevenly spaced slices, as when one is missing, which distorts a volume",
    "Export the whole series, or resample it to even steps.",
)
TILTED_SLICES = Flaw(
    Doubt.TILTED_SLICES,
    "had slices that are shifted against each other, as by a tilted gantry, which shears a volume",
    "Export it with the tilt corrected, or resample it to an upright grid.",
)
NO_POSITIONS = Flaw(
    Doubt.UNPLACED_SLICES,
    "had slices with no position, which were stacked by their numbers and may be mirrored",
    "Export them with ImagePositionPatient and ImageOrientationPatient.",
)
NO_ORIENTATION = Flaw(
    Doubt.UNPLACED_SLICES,
    "had no orientation in the header, and may be mirrored",
    "Convert them again from the scanner's files, with a qform or an sform.",
)

# The limits of a large set, and of one image, which may stray further by chance.
_SET_SHIFT, _IMAGE_SHIFT = 1.0, 4.0
_SET_CONTRAST, _IMAGE_CONTRAST = 3.0, 12.0
_INVERTED_SHIFT = 0.6  # enough where the set, once inverted, would fit within `_FITS`
_FITS = 0.25
_MOST_OF_THE_SCALE = 0.6  # from black to white: too far for one image, however wide the study
_COLOURS = ("red", "green", "blue")
_CAUSES = "inverted, in other units, or of fewer bits than their files declare"
_SITE_REMEDY = f"They may be {_CAUSES}. Export them as the study's test images were."
_TEST_REMEDY = (
    f"They may be {_CAUSES}. Export them alike, and leave data.mean and data.std to the draft."
)


@dataclass(frozen=True, eq=False)
class Look:
    """What a survey needs of one image, once its pixels are gone."""

    size: tuple[int, ...]
    flaws: tuple[Flaw, ...]
    series: str | None
    is_revised: bool
    means: NDArray[np.float64]
    squares: NDArray[np.float64]
    """The mean square of each channel."""


class Survey:
    def __init__(self, schema: ImageSchema, purpose: Purpose) -> None:
        self._schema, self._purpose = schema, purpose
        self._sizes: Counter[tuple[int, ...]] = Counter()
        self._series: set[str] = set()
        self.revised = 0
        self._flawed: dict[Flaw, list[str]] = defaultdict(list)
        self._intensities = Intensities(schema, is_test_set=purpose == "test")

    def look(self, picture: Picture, image: NDArray[np.float32]) -> Look:
        """It changes nothing, so threads may call it."""
        schema = self._schema
        size = in_dimensions(picture, len(schema.size)).shape[1:]
        is_blank = (np.ptp(image.reshape(len(image), -1), axis=1) < 1e-3).all()
        has_colour = not is_grey(picture.values)
        checks = {
            _BLANK: is_blank,
            _STRETCHED: _is_stretched(size, schema.size),
            _MASK: looks_like_mask(picture),
            _NEGATIVE_BLACK: schema.intensity == "type" and picture.span and picture.span[0] < 0,
            _COLOURED: has_colour and schema.channels == 1,
            _GREY: not has_colour and schema.channels == 3,
            **dict.fromkeys(spacing_flaws(picture, schema), True),
        }
        pixels = image.reshape(len(image), -1).astype(np.float64)
        return Look(
            size,
            (*picture.flaws, *(flaw for flaw, holds in checks.items() if holds)),
            picture.series,
            schema.intensity in picture.revised_under,
            pixels.mean(axis=1),
            np.square(pixels).mean(axis=1),
        )

    def add(self, name: str, look: Look) -> None:
        self._sizes[look.size] += 1
        self.revised += look.is_revised
        if _BLANK not in look.flaws:
            self._intensities.add(name, look.means, look.squares)
        for flaw in look.flaws:
            self._flawed[flaw].append(name)
        # A prediction is for one image, whatever others its series has.
        if look.series in self._series and self._purpose != "predict" and not self._schema.patient:
            self._flawed[_SAME_SERIES].append(name)
        if look.series:
            self._series.add(look.series)

    def overview(self) -> str:
        sizes = (f"{sides(size)} ({count:,})" for size, count in self._sizes.most_common())
        return f"Sizes: {listing(sizes, 5)}; read as {self._schema.summary}"

    def findings(self) -> list[Finding]:
        total = self._sizes.total()
        # How many may have a flaw that sound images have too, now and then.
        tolerated = {
            _STRETCHED: max(FLOOR - 1, total / 2),
            _SAME_SERIES: max(1, TOLERATED * total),
            _MASK: max(1, TOLERATED * total),
            **{flaw: share * total for flaw, share in TOLERATED_SHARES.items()},
        }
        # These are no flaws in a set where every image is so.
        shared = {_MASK: total - len(self._flawed.get(_BLANK, ())), _NEGATIVE_BLACK: total}
        found = [
            flaw.finding(names, total, only_if=len(names) > tolerated.get(flaw, 0))
            for flaw, names in self._flawed.items()
            if len(names) != shared.get(flaw)
        ]
        return [*found, *self._intensities.findings()]


def _is_stretched(size: tuple[int, ...], target: tuple[int, ...]) -> bool:
    if len(size) == 3:  # the number of slices says nothing of a volume's depth
        return False
    stretch = size[0] / size[1] * target[1] / target[0]
    return max(stretch, 1 / stretch) >= (_STRETCH_TO_SQUARE if target[0] == target[1] else _STRETCH)


class Intensities:
    """Compares the brightness and contrast of a set with the study's, to find other units.

    All figures are in the study's deviations: its own images have a mean of 0 and a spread of 1.
    """

    def __init__(self, schema: ImageSchema, *, is_test_set: bool) -> None:
        self._mean, self._std = (
            np.broadcast_to(each, schema.channels) for each in (schema.mean, schema.std)
        )
        self._remedy = _TEST_REMEDY if is_test_set else _SITE_REMEDY
        self._image_limit = min(_IMAGE_SHIFT, _MOST_OF_THE_SCALE / self._std.mean())
        self._count = 0
        self._sums = np.zeros(schema.channels)
        self._squares = np.zeros(schema.channels)
        self._far: list[str] = []

    def add(self, name: str, means: NDArray[np.float64], squares: NDArray[np.float64]) -> None:
        self._count += 1
        self._sums += means
        self._squares += squares
        spread = _spread(means, squares)
        if abs(means.mean()) > self._image_limit or max(spread, 1 / spread) > _IMAGE_CONTRAST:
            self._far.append(name)

    def findings(self) -> list[Finding]:
        # Values from 0 to 1 have no such spread, so these figures were chosen and not measured.
        if not self._count or self._std.min() >= 0.5:
            return []
        if cause := self._whole_set():
            return [Finding.doubt(Doubt.OTHER_INTENSITIES, cause, self._remedy)]
        if not self._far:
            return []
        cause = "lay far from the study's brightness or contrast"
        flaw = Flaw(Doubt.OTHER_INTENSITIES, cause, self._remedy)
        is_many = len(self._far) > TOLERATED * self._count
        return [flaw.finding(self._far, self._count, only_if=is_many)]

    def _whole_set(self) -> str | None:
        shifts = self._sums / self._count
        chance = 1 / math.sqrt(self._count)
        inverted = (1 - 2 * self._mean) / self._std - shifts
        limit = _INVERTED_SHIFT if np.abs(inverted).max() < _FITS else _SET_SHIFT
        worst = int(np.abs(shifts).argmax())
        if abs(shifts[worst]) > max(limit, _IMAGE_SHIFT * chance):
            shade = "brighter" if shifts[worst] > 0 else "darker"
            colour = f" in {_COLOURS[worst]}" if len(shifts) > 1 else ""
            return (
                f"The images are {abs(shifts[worst]):.1f} deviations {shade}{colour} "
                "than the study's."
            )
        spread = _spread(shifts, self._squares / self._count)
        if max(spread, 1 / spread) > max(_SET_CONTRAST, _IMAGE_CONTRAST * chance):
            return f"The images have {spread:.2g} times the contrast of the study's."
        return None


def _spread(means: NDArray[np.float64], squares: NDArray[np.float64]) -> float:
    """Within the channels, since a tint is no contrast."""
    return math.sqrt(max(float((squares - means**2).mean()), 1e-12))
