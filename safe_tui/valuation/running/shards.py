"""Finished shards on disk, so that a killed valuation resumes. They are patient-level data."""

import contextlib
import hashlib
import io
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.files import write_atomically
from safe_tui.valuation.engines.job import Job
from safe_tui.valuation.kernels import source_digest


def fingerprint(job: Job, rules: str) -> bytes:
    players, how = job.scorer.players, f"{job.scorer.name} {rules} {job.method} {job.units}"
    digest = hashlib.sha256(f"{how} {players.votes.shape}".encode())
    for array in (players.votes, players.labels, players.weights):
        digest.update(array.data)
    return digest.digest()


class ShardStore:
    """One folder per job, named by its fingerprint, with one file per shard."""

    def __init__(self, parent: Path, fingerprint: bytes) -> None:
        # Other code looks in other folders, so that no result mixes the work of two releases.
        self._key = hashlib.sha256(source_digest().encode() + fingerprint).digest()
        self._folder = parent / self._key.hex()[:32]

    def load(self, shards: int) -> dict[int, NDArray[Any]]:
        """The shards that are there and whole. A damaged one is simply run again."""
        finished = {}
        for shard in range(shards) if self._folder.exists() else ():
            with contextlib.suppress(FileNotFoundError):
                data = self._path(shard).read_bytes()
                if data[:32] == self._digest(shard, data[32:]):
                    finished[shard] = np.load(io.BytesIO(data[32:]), allow_pickle=False)
        return finished

    def save(self, shard: int, result: NDArray[Any]) -> None:
        buffer = io.BytesIO()
        np.save(buffer, result, allow_pickle=False)
        data = buffer.getvalue()
        # Another run of the same job may finish first, and remove the folder under this one.
        with contextlib.suppress(FileNotFoundError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self._path(shard), self._digest(shard, data) + data, durable=False)

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _path(self, shard: int) -> Path:
        return self._folder / f"{shard}.shard"

    def _digest(self, shard: int, data: bytes) -> bytes:
        return hashlib.sha256(self._key + shard.to_bytes(4) + data).digest()
