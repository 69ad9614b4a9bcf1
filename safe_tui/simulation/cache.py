"""Finished work on disk, so that a simulation that was stopped carries on."""

import contextlib
import json
import shutil
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from safe_tui.errors import PeerError
from safe_tui.files import write_atomically
from safe_tui.models import tensors
from safe_tui.models.tensors import Tensors
from safe_tui.simulation.scenario import Scenario
from safe_tui.trust.signing import sha256

_FORMAT = 1
_SECONDS = "safe.seconds"
_SHAPES_NO_MODEL = {"rounds", "quorum", "round_timeout", "keep_updates", "max_rows"}


class Cached(NamedTuple):
    result: Tensors
    seconds: float
    """The CPU time that it took, whenever that was."""


class Cache:
    """A folder that is named by all that its steps depend on. With no folder, nothing is kept."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder

    @classmethod
    def of_training(cls, root: Path | None, scenario: Scenario, first: Tensors) -> Self:
        """A longer study, or one that is valued in another way, shares these rounds."""
        if root is None:
            return cls(None)
        study = scenario.study
        settings = study.model_dump(mode="json")
        # Noise depends on the number of rounds, and a round's draw on secure aggregation.
        is_drawn = study.privacy.secure_aggregation and study.training.site_fraction < 1
        if study.privacy.epsilon is None and not is_drawn:
            training = study.training.model_dump(mode="json", exclude=_SHAPES_NO_MODEL)
            settings = {"model": settings["model"], "data": settings["data"], "training": training}
        rows = [[site, data.digest(b"")] for site, data in scenario.sites.items()]
        return cls(root).within(
            _FORMAT, version("safe-tui"), settings, rows, sha256(tensors.encode(first))
        )

    def within(self, *key: object) -> Self:
        name = sha256(json.dumps(key, sort_keys=True).encode())[:32]
        return type(self)(self.folder and self.folder / name)

    def load(self, name: str) -> Cached | None:
        """A damaged step is as good as none."""
        if self.folder is not None:
            with contextlib.suppress(FileNotFoundError, PeerError, KeyError):
                result = dict(tensors.decode((self.folder / f"{name}.safetensors").read_bytes()))
                return Cached(result, float(result.pop(_SECONDS)))
        return None

    def save(self, name: str, step: Cached) -> None:
        if self.folder is not None:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            data = tensors.encode({**step.result, _SECONDS: np.array(step.seconds)})
            write_atomically(self.folder / f"{name}.safetensors", data)

    def step(self, name: str, compute: Callable[[], Tensors]) -> Cached:
        if not (step := self.load(name)):
            started = time.process_time()
            step = Cached(compute(), time.process_time() - started)
            self.save(name, step)
        return step

    def discard(self) -> None:
        if self.folder is not None:
            shutil.rmtree(self.folder, ignore_errors=True)
