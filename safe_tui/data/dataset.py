"""The arrays that a model reads, whatever kind of file they came from."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from safe_tui.study.schema import value_key


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled rows. `labels` index the study's classes."""

    inputs: NDArray[np.float32]
    labels: NDArray[np.int64]
    groups: NDArray[np.str_] | None = None
    notices: tuple[str, ...] = ()

    def take(self, rows: NDArray[np.int64]) -> "Dataset":
        groups = None if self.groups is None else self.groups[rows]
        return Dataset(self.inputs[rows], self.labels[rows], groups, self.notices)

    def digest(self, salt: bytes) -> str:
        """A commitment to the rows, labels and groups, however their file was saved."""
        parts: list[bytes | memoryview] = [
            b"safe dataset v1",
            salt,
            np.array(self.inputs.shape, dtype="<u8").data,
            np.ascontiguousarray(self.inputs, dtype="<f4").data,
            np.ascontiguousarray(self.labels, dtype="<i8").data,
        ]
        if self.groups is not None:
            names, codes = np.unique(self.groups, return_inverse=True)
            keys = [value_key(str(name)).encode() + b"\n" for name in names]
            parts.append(b"".join(keys[code] for code in codes))
        digest = hashlib.sha256()
        for part in parts:
            digest.update(memoryview(part).nbytes.to_bytes(8, "little"))
            digest.update(part)
        return digest.hexdigest()


@dataclass(frozen=True, eq=False)
class Inputs:
    """Rows to predict, each with its line in the file."""

    inputs: NDArray[np.float32]
    lines: NDArray[np.int64]
    notices: tuple[str, ...] = ()
