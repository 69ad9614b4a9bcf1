"""What a frozen backbone makes of a set's images, so that it runs over each of them once."""

import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from safe_tui.errors import PeerError
from safe_tui.files import write_atomically
from safe_tui.models import tensors

FOLDER = "features"
Features = NDArray[np.float32]


class KeptFeatures:
    """In a study's folder, where they outlast a restart. With no folder, in memory."""

    def __init__(self, study_folder: Path | None) -> None:
        self._folder = study_folder and study_folder / FOLDER
        self._in_memory: dict[str, Features] = {}
        self._lock = threading.Lock()  # a coordinator scores a round while it makes the game

    def get(self, digest: str, compute: Callable[[], Features]) -> Features:
        """`digest` covers the images and all else that decides their features."""
        with self._lock:
            if not self._folder:
                if digest not in self._in_memory:
                    self._in_memory[digest] = compute()
                return self._in_memory[digest]
            path = self._folder / f"{digest}.safetensors"
            with suppress(FileNotFoundError, PeerError, KeyError):
                return tensors.decode(path.read_bytes())["features"]
            found = compute()
            self._folder.mkdir(mode=0o700, exist_ok=True)
            write_atomically(path, tensors.encode({"features": found}))
            return found


def discard_features(study_folder: Path) -> None:
    shutil.rmtree(study_folder / FOLDER, ignore_errors=True)
