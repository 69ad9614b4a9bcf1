"""Prepared images, which stand in for an array that may be larger than memory."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from safe_tui.errors import InputError

KEPT_BYTES = 2**28
"""So much of a set stays in memory. The rest is read from its files for each batch."""

Read = Callable[[int], NDArray[np.float32]]


@dataclass(frozen=True, eq=False)
class Images:
    """Prepared images that are handed out in batches, so that a set may be larger than memory.

    It is indexed by rows, like the array that it stands for.
    """

    _read: Read
    _kept: NDArray[np.float32]
    _digests: NDArray[np.uint8]
    _rows: NDArray[np.int64]

    @classmethod
    def gather(
        cls, read: Read, count: int, shape: tuple[int, ...], first: Read | None = None
    ) -> Self:
        """Go through the set once, with `first` if it is given, and note each image's digest."""
        room = KEPT_BYTES // (4 * int(np.prod(shape)))
        kept = np.empty((min(count, room), *shape), np.float32)
        digests = np.empty((count, 32), np.uint8)
        for row in range(count):
            image = (first or read)(row)
            digests[row] = _digest(image)
            if row < room:
                kept[row] = image
        return cls(read, kept, digests, np.arange(count))

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self._kept.shape[1:]

    @property
    def digests(self) -> NDArray[np.uint8]:
        """The SHA-256 of each image's inputs, as (rows, 32)."""
        return self._digests[self._rows]

    def take(self, rows: NDArray[np.int64]) -> Self:
        return replace(self, _rows=self._rows[rows])

    def __getitem__(self, rows: slice | NDArray[np.int64]) -> NDArray[np.float32]:
        kept = self._kept
        return np.stack([kept[n] if n < len(kept) else self._again(n) for n in self._rows[rows]])

    def _again(self, row: int) -> NDArray[np.float32]:
        try:
            image = self._read(row)
            if np.array_equal(_digest(image), self._digests[row]):
                return image
        except (InputError, OSError):
            pass
        # Raised during training, this ends up in a log: it names no file, and chains no error.
        raise InputError(
            "An image has changed or vanished since the data was read.",
            "Start again. On a site, `safe-agent check` says what is there now, "
            "and changed data needs a new approval.",
        )


def _digest(image: NDArray[np.float32]) -> NDArray[np.uint8]:
    return np.frombuffer(hashlib.sha256(np.ascontiguousarray(image, "<f4").data).digest(), np.uint8)
