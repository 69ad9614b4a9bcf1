"""Recognises segmentation masks, which are no further patients."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.images.files import read_picture
from safe_tui.data.images.picture import Picture, UnusableError

_MASK = r"(masks?|segs?|segmentations?|labels?|gt|ground[ _-]?truths?|annotations?)"
_IMAGE = r"(images?|imgs?|imaging|scans?)"
_SUFFIX = re.compile(r"\.(nii\.gz|[a-z]+)$")
_MOST_LEVELS = 4
_MOST_ORGANS = 16
_PROBED_FILES = 10
_PROBED_PIXELS = 1000


def _marker(words: str) -> re.Pattern[str]:
    """As a folder, as a whole name, or at either end of a name: `x_mask_1` and `mask_x`."""
    return re.compile(rf"(?<=/){words}(/|$|[ _.-](?!.*/))|[ _.-]{words}([ _-]?\d)?$")


_MASK_MARKER, _IMAGE_MARKER = _marker(_MASK), _marker(_IMAGE)


def masks_among(files: Sequence[Path]) -> set[Path]:
    """The files whose names say that they are the mask of another. Paths are relative."""
    stems = {file: _SUFFIX.sub("", f"/{file.as_posix().lower()}") for file in files}
    named = {file for file, stem in stems.items() if _MASK_MARKER.search(stem)}
    if not named:
        return set()
    images = {_IMAGE_MARKER.sub("", stem) for file, stem in stems.items() if file not in named}
    return {
        file for file in named if _IMAGE_MARKER.sub("", _MASK_MARKER.sub("", stems[file])) in images
    }


def holds_masks(files: Sequence[Path]) -> bool:
    """Whether files that are named like masks are so. `x_seg2.png` may be a second segment."""
    for file in files[:: 1 + len(files) // _PROBED_FILES]:
        with suppress(UnusableError):
            if _has_few_levels(read_picture(file).values):
                return True
    return False


def _has_few_levels(values: NDArray[Any]) -> bool:
    """Most of a mask lies in a few flat areas, even with many organs or a JPEG's ringing."""
    counts = np.sort(np.unique(values[0], return_counts=True)[1])
    return bool(counts.size <= _MOST_ORGANS or counts[-_MOST_LEVELS:].sum() > 0.8 * counts.sum())


def looks_like_mask(picture: Picture) -> bool:
    """Whether it has only a few values, but more than one."""
    values = picture.values[0]
    probe = values.flat[:: values.size // _PROBED_PIXELS + 1]  # settles most images at little cost
    return np.unique(probe).size <= _MOST_LEVELS and 1 < np.unique(values).size <= _MOST_LEVELS
