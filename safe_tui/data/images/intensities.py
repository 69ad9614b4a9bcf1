"""Compares the brightness and contrast of a set with the study's, to find other units.

All figures are in the study's deviations: its own images have a mean of 0 and a spread of 1.
"""

import math

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.images.picture import Flaw
from safe_tui.findings import TOLERATED, Doubt, Finding
from safe_tui.study.image_schema import ImageSchema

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


class Intensities:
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

    def add(self, name: str, image: NDArray[np.float32]) -> None:
        pixels = image.reshape(len(image), -1).astype(np.float64)
        means, squares = pixels.mean(axis=1), np.square(pixels).mean(axis=1)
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
