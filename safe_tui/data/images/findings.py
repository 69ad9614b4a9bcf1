"""What an operator should hear about images that can be read, but may not be what was meant."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.images.picture import Picture
from safe_tui.data.images.preparing import is_grey
from safe_tui.data.tables.wording import listing
from safe_tui.study.image_schema import ImageSchema, sides

_FAR = 1.0  # standard deviations of the study, between its mean brightness and a set's
_CONTRAST = 4  # a set's spread may be so many times the study's, or so many times less
_STRETCH = 1.5


class Survey:
    def __init__(self, schema: ImageSchema) -> None:
        self._schema = schema
        self._sizes: Counter[tuple[int, ...]] = Counter()
        self._series: set[str] = set()
        self._recoloured = 0
        self._doubts: dict[str, list[str]] = defaultdict(list)
        self._sum = self._squares = 0.0

    def add(self, name: str, picture: Picture, image: NDArray[np.float32]) -> None:
        schema, size = self._schema, picture.size
        self._sizes[size] += 1
        self._recoloured += is_grey(picture.values) != (schema.channels == 1)
        self._sum += float(image.sum()) / image.size
        self._squares += float(np.square(image).sum()) / image.size
        pixels = image.reshape(len(image), -1)
        if (np.ptp(pixels, axis=1) < 1e-3).all():
            self._doubts["one value throughout"].append(name)
        if len(size) == 2 == len(schema.size):
            stretch = size[0] / size[1] * schema.size[1] / schema.size[0]
            if max(stretch, 1 / stretch) > _STRETCH:
                self._doubts["other proportions than the study's, which stretches them"].append(
                    name
                )
        if picture.series in self._series:
            self._doubts["the DICOM series of an earlier one, yet each counts as a row"].append(
                name
            )
        elif picture.series:
            self._series.add(picture.series)
        if picture.doubt:
            self._doubts[picture.doubt].append(name)

    def find_copies(
        self, digests: NDArray[np.uint8], labels: NDArray[np.int64], name: Callable[[int], str]
    ) -> None:
        seen: dict[bytes, int] = {}
        for row, digest in enumerate(digests):
            if (first := seen.setdefault(digest.tobytes(), row)) != row:
                other = "" if labels[first] == labels[row] else " of another class"
                self._doubts[f"the pixels of an earlier one{other}"].append(
                    f"{name(row)} = {name(first)}"
                )

    def overview(self) -> str:
        sizes = (f"{sides(size)} ({count:,})" for size, count in self._sizes.most_common())
        return f"Sizes: {listing(sizes, 5)}; read as {self._schema.summary}"

    def notices(self) -> Iterator[str]:
        if self._recoloured:
            found, due = ("colour", "grey") if self._schema.channels == 1 else ("grey", "colour")
            yield f"The study reads {due} images, and {self._of_all(self._recoloured)} are {found}."

    def warnings(self) -> Iterator[str]:
        for doubt, names in self._doubts.items():
            yield f"{self._of_all(len(names))} images have {doubt}: {listing(names, 3)}."
        # The study's own images come out with a mean of 0 and a spread of 1.
        mean = self._sum / self._sizes.total()
        spread = math.sqrt(max(self._squares / self._sizes.total() - mean**2, 0))
        hint = "Are they inverted, in other units, or of fewer bits than their files declare?"
        if abs(mean) > _FAR:
            shade = "brighter" if mean > 0 else "darker"
            yield f"The images are {abs(mean):.1f} deviations {shade} than the study's. {hint}"
        elif not 1 / _CONTRAST < spread < _CONTRAST:
            yield f"The images have {spread:.2g} times the contrast of the study's. {hint}"

    def _of_all(self, count: int) -> str:
        return f"{count:,} of {self._sizes.total():,}"
