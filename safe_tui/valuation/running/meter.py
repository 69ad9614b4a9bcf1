"""Turns finished shards into progress: done, rate, time left and partial values."""

import time
from typing import Any

from numpy.typing import NDArray

from safe_tui.valuation.engines.job import Job
from safe_tui.valuation.players import Players
from safe_tui.valuation.results import Progress, Worker

PROCESS_BYTES = 200 * 10**6  # Python, NumPy and numba


class Meter:
    """Measures the pace from the first finished shard, so that start-up does not skew it."""

    def __init__(
        self,
        job: Job,
        players: Players,
        finished: dict[int, NDArray[Any]],
        lanes: int,
        start_seconds: float,
    ) -> None:
        self.job, self.finished = job, finished
        self._names, self._lanes, self._start_seconds = players.names, lanes, start_seconds
        self.fresh = 0  # shards finished in this run
        self._resumed = sum(job.units[shard] for shard in finished)
        self._first_finish: float | None = None
        self._timed: list[int] = []

    def add(self, shard: int, result: NDArray[Any]) -> None:
        self.finished[shard] = result
        self.fresh += 1
        if self._first_finish is None:
            self._first_finish = time.monotonic()
        else:
            self._timed.append(shard)

    def progress(self, workers: tuple[Worker, ...]) -> Progress:
        job = self.job
        left = sum(cost for shard, cost in enumerate(job.seconds) if shard not in self.finished)
        rate, seconds_left = 0.0, left and left / self._lanes + self._start_seconds
        if self._first_finish is not None and len(self._timed) >= self._lanes:
            elapsed = max(time.monotonic() - self._first_finish, 1e-6)
            rate = sum(job.units[shard] for shard in self._timed) / elapsed
            seconds_left = left * elapsed / sum(job.seconds[shard] for shard in self._timed)
        partial = job.partial(self.finished) if self.finished else None
        return Progress(
            engine=job.method,
            unit=job.unit,
            done=sum(job.units[shard] for shard in self.finished),
            total=max(1, sum(job.units)),
            rate=rate,
            seconds_left=seconds_left,
            memory=job.memory + PROCESS_BYTES,
            resumed=self._resumed,
            workers=workers,
            partial={} if partial is None else dict(zip(self._names, partial, strict=True)),
        )
