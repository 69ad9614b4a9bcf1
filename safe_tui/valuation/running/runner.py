"""Takes a job from its estimate to its solution: progress, saved shards and cancelling."""

import contextlib
import hashlib
import io
import shutil
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from safe_tui.errors import InputError
from safe_tui.files import write_atomically
from safe_tui.machine import usable_cores
from safe_tui.valuation.engines.job import Job, Solution
from safe_tui.valuation.kernels import source_digest
from safe_tui.valuation.limits import MAX_WORKERS, check_range
from safe_tui.valuation.results import Cancelled, Progress, Worker
from safe_tui.valuation.running.cluster import Cluster, ClusterPool
from safe_tui.valuation.running.pool import LocalPool, Pool

_SAVING_SECONDS = 1.0  # a shorter job is simply run again
_START_SECONDS = 0.6
_REPORT_SECONDS = 0.2
_POLL_SECONDS = 0.05
_YEAR = 365 * 86_400
_PROCESS_BYTES = 200 * 10**6  # Python, NumPy and numba


def fingerprint(job: Job, rules: str) -> bytes:
    players, how = job.scorer.players, f"{job.scorer.name} {rules} {job.method} {job.units}"
    digest = hashlib.sha256(f"{how} {job.scorer.partners} {players.votes.shape}".encode())
    for array in (players.votes, players.labels, players.weights, players.times, players.targets):
        digest.update(b"" if array is None else array.data)
    return digest.digest()


class ShardStore:
    """Finished shards on disk, so that a killed valuation resumes. They are patient-level data.

    Each job has a folder, named by its fingerprint, with one file per shard.
    """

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


class _ProgressMeter:
    """Measures the pace from the first finished shard, so that start-up does not skew it."""

    def __init__(self, job: Job, finished: dict[int, NDArray[Any]], lanes: int, delay: float):
        self.job, self.finished, self._lanes, self._delay = job, finished, lanes, delay
        self.fresh: dict[int, float] = {}  # when each shard of this run finished
        self._resumed = sum(job.units[shard] for shard in finished)

    def add(self, shard: int, result: NDArray[Any]) -> None:
        self.finished[shard], self.fresh[shard] = result, time.monotonic()

    def progress(self, workers: tuple[Worker, ...]) -> Progress:
        job, names = self.job, self.job.scorer.players.names
        left = sum(cost for shard, cost in enumerate(job.seconds) if shard not in self.finished)
        rate, seconds_left = 0.0, left and left / self._lanes + self._delay
        if len(self.fresh) > self._lanes:
            first, *timed = self.fresh
            elapsed = max(time.monotonic() - self.fresh[first], 1e-6)
            rate = sum(job.units[shard] for shard in timed) / elapsed
            seconds_left = left * elapsed / sum(job.seconds[shard] for shard in timed)
        partial = job.partial(self.finished) if self.finished else None
        return Progress(
            engine=job.method,
            unit=job.unit,
            done=sum(job.units[shard] for shard in self.finished),
            total=max(1, sum(job.units)),
            rate=rate,
            seconds_left=seconds_left,
            memory=job.memory + _PROCESS_BYTES,
            resumed=self._resumed,
            workers=workers,
            partial={} if partial is None else dict(zip(names, partial, strict=True)),
        )


@dataclass(frozen=True)
class Runner:
    """How a valuation runs. Nothing here can change its answer."""

    workers: int | None = None
    on_progress: Callable[[Progress], object] | None = None
    cancel: threading.Event | None = None
    work_dir: Path | None = None
    cluster: Cluster | None = None

    def __post_init__(self) -> None:
        if self.workers is not None:
            check_range("number of workers", self.workers, 1, MAX_WORKERS)

    def solve(self, job: Job, rules: str = "") -> Solution:
        """`rules` holds all that the shards depend on, apart from the metric and the players."""
        self.stop_if_cancelled()
        long = sum(job.seconds) > job.pool_seconds
        lanes = self._lanes(job, processes=long)
        store = None
        if self.work_dir is not None and sum(job.seconds) > _SAVING_SECONDS:
            store = ShardStore(Path(self.work_dir), fingerprint(job, rules))
        finished = store.load(len(job.units)) if store else {}
        waiting = [shard for shard in range(len(job.units)) if shard not in finished]
        meter = _ProgressMeter(job, finished, lanes, _START_SECONDS if long else 0.0)
        self._report(meter, None)
        if waiting:
            pool: Pool
            if self.cluster is not None:
                pool = ClusterPool(self.cluster, job.task, waiting)
            else:
                pool = LocalPool(job.task, waiting, min(lanes, len(waiting)), processes=long)
            with contextlib.closing(pool):
                self._collect(pool, meter, store)
        solution = job.solution(finished)
        if store:
            store.remove()
        return solution

    def _collect(self, pool: Pool, meter: _ProgressMeter, store: ShardStore | None) -> None:
        next_report = time.monotonic() + _REPORT_SECONDS
        while len(meter.finished) < len(meter.job.units):
            self.stop_if_cancelled()
            if outcome := pool.next_finished(_POLL_SECONDS):
                if store:
                    store.save(*outcome)
                meter.add(*outcome)
            if (outcome and len(meter.fresh) == 1) or time.monotonic() >= next_report:
                self._report(meter, pool)
                next_report = time.monotonic() + _REPORT_SECONDS
        self._report(meter, pool)

    def _lanes(self, job: Job, *, processes: bool) -> int:
        """As many workers as were asked for, or else as many as there are cores and memory for."""
        shards = len(job.units)  # to count the cores loads a library, which one shard need not
        wanted = min(self.workers or usable_cores(), shards) if shards > 1 else 1
        if self.cluster is not None:
            return wanted
        if sum(job.seconds) > _YEAR:
            raise InputError(
                f"This valuation would take about {sum(job.seconds) / _YEAR:,.0f} years of a core.",
                "Choose the engine auto, value fewer sites, or use a cluster.",
            )
        each, free = job.memory + processes * _PROCESS_BYTES, psutil.virtual_memory().available
        room = free // max(1, each)
        if room < (wanted if self.workers else 1):
            raise InputError(
                f"Each worker needs about {each / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free.",
                f"Use at most {room} workers." if room else "Value fewer sites or test rows.",
            )
        return min(wanted, room)

    def _report(self, meter: _ProgressMeter, pool: Pool | None) -> None:
        if self.on_progress is not None:
            self.on_progress(meter.progress(pool.workers() if pool else ()))

    def stop_if_cancelled(self) -> None:
        if self.cancel is not None and self.cancel.is_set():
            raise Cancelled
