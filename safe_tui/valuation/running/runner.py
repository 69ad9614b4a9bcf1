"""Takes a job from its estimate to its solution: progress, saved shards and cancelling."""

import contextlib
import hashlib
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

from safe_tui.errors import InputError
from safe_tui.valuation.engines.job import Job, Solution
from safe_tui.valuation.limits import MAX_WORKERS, check_range
from safe_tui.valuation.players import Players
from safe_tui.valuation.results import Cancelled, Progress
from safe_tui.valuation.running.cluster import Cluster, ClusterPool
from safe_tui.valuation.running.local import LocalPool
from safe_tui.valuation.running.meter import PROCESS_BYTES, Meter
from safe_tui.valuation.running.pool import Pool
from safe_tui.valuation.running.shards import ShardStore

_SAVING_SECONDS = 1.0  # a shorter job is simply run again
_START_SECONDS = 0.6
_REPORT_SECONDS = 0.2
_POLL_SECONDS = 0.05
_YEAR = 365 * 86_400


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

    def solve(self, job: Job, players: Players, rules: str) -> Solution:
        """`rules` holds all that the shards depend on, apart from the players."""
        self._stop_if_cancelled()
        long = sum(job.seconds) > job.pool_seconds
        lanes = self._lanes(job, processes=long)
        store = None
        if self.work_dir is not None and sum(job.seconds) > _SAVING_SECONDS:
            store = ShardStore(Path(self.work_dir), _fingerprint(job, players, rules))
        finished = store.load(len(job.units)) if store else {}
        waiting = [shard for shard in range(len(job.units)) if shard not in finished]
        meter = Meter(job, players, finished, lanes, _START_SECONDS if long else 0.0)
        self._report(meter, None)
        if waiting:
            pool: Pool
            if self.cluster is not None:
                pool = ClusterPool(self.cluster, job.task(), waiting)
            else:
                pool = LocalPool(job.task(), waiting, min(lanes, len(waiting)), processes=long)
            with contextlib.closing(pool):
                self._collect(pool, meter, store)
        solution = job.solution(finished)
        if store:
            store.remove()
        return solution

    def _collect(self, pool: Pool, meter: Meter, store: ShardStore | None) -> None:
        next_report = time.monotonic() + _REPORT_SECONDS
        while len(meter.finished) < len(meter.job.units):
            self._stop_if_cancelled()
            if outcome := pool.next_finished(_POLL_SECONDS):
                if store:
                    store.save(*outcome)
                meter.add(*outcome)
            first_news = outcome is not None and meter.fresh == 1
            if first_news or time.monotonic() >= next_report:
                self._report(meter, pool)
                next_report = time.monotonic() + _REPORT_SECONDS
        self._report(meter, pool)

    def _lanes(self, job: Job, *, processes: bool) -> int:
        """As many workers as were asked for, or else as many as there are cores and memory for."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        wanted = max(1, min(self.workers or cores or 1, len(job.units)))
        if self.cluster is not None:
            return wanted
        if sum(job.seconds) > _YEAR:
            raise InputError(
                f"This valuation would take about {sum(job.seconds) / _YEAR:,.0f} years of a core.",
                "Choose the engine auto, value fewer sites, or use a cluster.",
            )
        each, free = job.memory + processes * PROCESS_BYTES, psutil.virtual_memory().available
        room = free // max(1, each)
        if room < (wanted if self.workers else 1):
            raise InputError(
                f"Each worker needs about {each / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free.",
                f"Use at most {room} workers." if room else "Value fewer sites or test rows.",
            )
        return min(wanted, room)

    def _report(self, meter: Meter, pool: Pool | None) -> None:
        if self.on_progress is not None:
            self.on_progress(meter.progress(pool.workers() if pool else ()))

    def _stop_if_cancelled(self) -> None:
        if self.cancel is not None and self.cancel.is_set():
            raise Cancelled


def _fingerprint(job: Job, players: Players, rules: str) -> bytes:
    digest = hashlib.sha256(f"{rules} {job.method} {players.votes.shape} {job.units}".encode())
    for array in (players.votes, players.labels, players.weights):
        digest.update(array.data)
    return digest.digest()
