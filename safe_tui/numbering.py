"""Numbers that show which rows go together, and nothing of the ids that said so."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def numbered(ids: NDArray[Any]) -> NDArray[np.int64]:
    """From 0, in the order in which the ids first appear."""
    _, first, places = np.unique(ids, return_index=True, return_inverse=True)
    return np.asarray(first.argsort().argsort()[places], "<i8")
