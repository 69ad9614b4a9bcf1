"""Real numbers of nearly any size as whole words, which a sum in fixed point adds exactly."""

import numpy as np

from safe_tui.outcomes.rounding import Floats

WORDS, _BITS = 10, 32
_PLACES = 2.0 ** (_BITS * (np.arange(WORDS) - 4))
"""From 2^-128 to under 2^192."""


def to_words(figures: Floats) -> Floats:
    """With one more axis. Every word has the sign of its figure."""
    return np.asarray(np.fmod(np.trunc(figures[..., None] / _PLACES), 2.0**_BITS) + 0.0)


def from_words(words: Floats) -> Floats:
    return np.asarray((words * _PLACES).sum(axis=-1))
