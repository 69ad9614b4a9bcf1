"""Finished steps on disk, so that a simulation that was stopped carries on."""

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
from safe_tui.federation import tensors
from safe_tui.federation.tensors import Tensors
from safe_tui.files import write_atomically
from safe_tui.simulation.scenario import Scenario
from safe_tui.trust.signing import sha256

_FORMAT = 1
_SECONDS = "safe.seconds"
_SHAPES_NO_MODEL = {"rounds", "quorum", "round_timeout", "keep_updates", "max_rows"}


class Step(NamedTuple):
    result: Tensors
    seconds: float
    """The CPU time that it took, whenever that was."""


class Checkpoint:
    """A folder that is named by all that its steps depend on. With no folder, nothing is kept."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder

    @classmethod
    def of_training(cls, root: Path | None, scenario: Scenario, first: Tensors) -> Self:
        """A longer study, or one that is valued in another way, shares these rounds."""
        if root is None:
            return cls(None)
        study = scenario.study
        # A private study's noise depends on how many rounds and heads share its budget.
        shared = {"model": True, "training": True} if study.privacy.epsilon is None else None
        settings = study.model_dump(mode="json", include=shared)
        if shared:
            settings["training"] = {
                key: each
                for key, each in settings["training"].items()
                if key not in _SHAPES_NO_MODEL
            }
        rows = [[site, data.digest(b"")] for site, data in scenario.sites.items()]
        return cls(root).within(
            _FORMAT, version("safe-tui"), settings, rows, sha256(tensors.encode(first))
        )

    def within(self, *key: object) -> Self:
        name = sha256(json.dumps(key, sort_keys=True).encode())[:32]
        return type(self)(self.folder and self.folder / name)

    def has(self, name: str) -> bool:
        return self.folder is not None and (self.folder / f"{name}.safetensors").is_file()

    def load(self, name: str) -> Step | None:
        """A damaged step is as good as none."""
        if self.folder is not None:
            with contextlib.suppress(FileNotFoundError, PeerError, KeyError):
                result = dict(tensors.decode((self.folder / f"{name}.safetensors").read_bytes()))
                return Step(result, float(result.pop(_SECONDS)))
        return None

    def save(self, name: str, step: Step) -> None:
        if self.folder is not None:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            data = tensors.encode({**step.result, _SECONDS: np.array(step.seconds)})
            write_atomically(self.folder / f"{name}.safetensors", data, durable=False)

    def step(self, name: str, compute: Callable[[], Tensors]) -> Step:
        if not (step := self.load(name)):
            started = time.process_time()
            step = Step(compute(), time.process_time() - started)
            self.save(name, step)
        return step

    def discard(self) -> None:
        if self.folder is not None:
            shutil.rmtree(self.folder, ignore_errors=True)
