"""Named arrays as safetensors bytes, and a folder of such files named by their SHA-256."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from safe_tui.errors import InputError, PeerError
from safe_tui.files import sync_folder, write_atomically
from safe_tui.trust.signing import sha256

Tensors = Mapping[str, NDArray[Any]]
Layout = Mapping[str, tuple[str, tuple[int, ...]]]
"""Each tensor's dtype and shape."""

LIMIT = 2**14
"""Every coefficient is smaller than this, so that FedAvg's integer sums cannot overflow."""
COUNTER_LIMIT = 2**38


def encode(tensors: Tensors, metadata: dict[str, str] | None = None) -> bytes:
    arrays = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    return safetensors.numpy.save(arrays, metadata)


def decode(data: bytes) -> Tensors:
    try:
        return safetensors.numpy.load(data)
    except (SafetensorError, KeyError, ValueError, TypeError):  # the last three: exotic dtypes
        raise PeerError("The payload is not a safetensors file.", "Send it again.") from None


def layout_of(tensors: Tensors) -> Layout:
    return {name: (tensor.dtype.name, tensor.shape) for name, tensor in tensors.items()}


def check(tensors: Tensors, layout: Layout) -> None:
    """Raise `PeerError` unless the tensors have this layout and FedAvg can take their values."""
    if layout_of(tensors) != layout:
        raise PeerError(
            "The tensors do not have the names, types and shapes of the study's model.",
            "Use the same version of SaFE on both sides.",
        )
    for name, tensor in tensors.items():
        limit = LIMIT if tensor.dtype.kind == "f" else COUNTER_LIMIT
        if not (-limit < tensor.min(initial=0) and tensor.max(initial=0) < limit):  # NaN fails too
            raise PeerError(
                f"Tensor {name} holds a value that is not finite, or not below {limit}.",
                "Training has diverged: check the data's units, or use a lower learning rate.",
            )
        if name.endswith(".running_var") and tensor.min(initial=0) < 0:
            raise PeerError(f"Tensor {name} holds a negative variance.", "Train the model again.")


class TensorStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, digest: str) -> Path:
        return self.folder / f"{digest}.safetensors"

    def adopt(self, file: Path, digest: str) -> None:
        """Move in a file that is already safely on this disk."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.replace(self.path(digest))
        sync_folder(self.folder)

    def put(self, data: bytes, digest: str | None = None, *, durable: bool = True) -> str:
        """A caller that has just computed the digest passes it, to spare the hashing."""
        digest = digest or sha256(data)
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(self.path(digest), data, durable=durable)
        return digest

    def read(self, digest: str) -> bytes:
        data = self.path(digest).read_bytes()
        if sha256(data) != digest:
            raise InputError(f"{self.path(digest)} is damaged.", "Restore it from a backup.")
        return data

    def load(self, digest: str) -> Tensors:
        return decode(self.read(digest))
