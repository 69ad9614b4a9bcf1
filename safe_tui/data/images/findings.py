"""What an operator should hear about images that can be read, but may not be what was meant."""

from collections import Counter, defaultdict
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from safe_tui.cells.wording import listing
from safe_tui.data.images.intensities import Intensities
from safe_tui.data.images.other_files import looks_like_mask
from safe_tui.data.images.picture import Flaw, Picture
from safe_tui.data.images.preparing import in_dimensions, is_grey
from safe_tui.findings import FLOOR, TOLERATED, Doubt, Finding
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


class Survey:
    def __init__(self, schema: ImageSchema, purpose: Purpose) -> None:
        self._schema, self._purpose = schema, purpose
        self._sizes: Counter[tuple[int, ...]] = Counter()
        self._series: set[str] = set()
        self.revised = 0
        self._flawed: dict[Flaw, list[str]] = defaultdict(list)
        self._intensities = Intensities(schema, is_test_set=purpose == "test")

    def add(self, name: str, picture: Picture, image: NDArray[np.float32]) -> None:
        schema = self._schema
        size = in_dimensions(picture, len(schema.size)).shape[1:]
        self._sizes[size] += 1
        self.revised += schema.intensity in picture.revised_under
        is_blank = (np.ptp(image.reshape(len(image), -1), axis=1) < 1e-3).all()
        if not is_blank:
            self._intensities.add(name, image)
        has_colour = not is_grey(picture.values)
        checks = {
            _BLANK: is_blank,
            _STRETCHED: _is_stretched(size, schema.size),
            # A prediction is for one image, whatever others its series has.
            _SAME_SERIES: picture.series in self._series and self._purpose != "predict",
            _MASK: looks_like_mask(picture),
            _NEGATIVE_BLACK: schema.intensity == "type" and picture.span and picture.span[0] < 0,
            _COLOURED: has_colour and schema.channels == 1,
            _GREY: not has_colour and schema.channels == 3,
        }
        for flaw in (*picture.flaws, *(flaw for flaw, holds in checks.items() if holds)):
            self._flawed[flaw].append(name)
        if picture.series:
            self._series.add(picture.series)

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
