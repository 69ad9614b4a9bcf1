"""Real numbers as several whole words each, so that sites can add them up at any size.

One word cannot hold both a few small squares and millions of large ones. These hold every bit
from 2^-80 up to 2^112, and the sites' words add up without carries.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from safe_tui.models.fixed_point import Scale

WORDS, _WORD_BITS, _FRACTION_BITS = 4, 48, 80
SCALE = Scale(bits=0, limit=2**_WORD_BITS)
_UNITS = np.ldexp(1.0, _WORD_BITS * np.arange(WORDS) - _FRACTION_BITS)
LIMIT = float(_UNITS[-1]) * SCALE.limit


def to_words(numbers: ArrayLike) -> NDArray[np.int64]:
    """Of numbers under `LIMIT`. The words are a new last axis."""
    rest = np.array(numbers, np.float64)
    words = np.empty((*rest.shape, WORDS), np.int64)
    for at in reversed(range(WORDS)):
        words[..., at] = whole = np.trunc(rest / _UNITS[at])
        rest -= whole * _UNITS[at]
    return words


def from_words(words: ArrayLike) -> NDArray[np.float64]:
    # A running sum has one order on every CPU.
    return np.asarray(np.cumsum(np.asarray(words) * _UNITS, axis=-1)[..., -1])
