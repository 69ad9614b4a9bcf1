"""Shards on this machine. Each lane is a thread, which runs them itself or feeds a process.

The processes are plain subprocesses. Those of `multiprocessing` would import the caller's main
module again, write over a full-screen app, and lose the whole pool when one of them dies.
"""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections import Counter, deque
from collections.abc import Iterable
from typing import Any, Literal

from numpy.typing import NDArray

from safe_tui.errors import SafeError
from safe_tui.machine import ONE_THREAD
from safe_tui.valuation.engines.job import Task
from safe_tui.valuation.results import Worker

_DEATHS_PER_SHARD = 3


class _Died(Exception):
    pass


class _Hand:
    """Runs shards in this process."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.pid = os.getpid()
        self.state: Literal["starting", "working", "idle", "lost"] = "starting"
        self.shards_done = 0

    def run(self, shard: int) -> NDArray[Any]:
        return self.task(shard)

    def stop(self) -> None:
        """A thread cannot be stopped, but it gets only short shards."""


class _Process(_Hand):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        import_path = [entry or os.curdir for entry in sys.path]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "safe_tui.valuation.running.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(import_path)},
            start_new_session=True,  # Ctrl-C is for the parent, which then stops its workers
        )
        self.pid = self._process.pid

    def run(self, shard: int) -> NDArray[Any]:
        orders, answers = self._process.stdin, self._process.stdout
        assert orders is not None and answers is not None
        try:
            if not self.shards_done:
                pickle.dump(self.task, orders, pickle.HIGHEST_PROTOCOL)
            pickle.dump(shard, orders)
            orders.flush()
            answer: NDArray[Any] | str = pickle.load(answers)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            raise _Died from error
        if isinstance(answer, str):
            raise SafeError(f"A worker failed with {answer}.", "Check the free memory, and retry.")
        return answer

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout):
            with contextlib.suppress(OSError):  # unsent orders have nowhere to go
                if pipe is not None:
                    pipe.close()


class LocalPool:
    def __init__(self, task: Task, shards: Iterable[int], lanes: int, *, processes: bool) -> None:
        self._task = task
        self._processes = processes
        self._waiting = deque(shards)
        self._finished: queue.SimpleQueue[tuple[int, NDArray[Any]] | Exception]
        self._finished = queue.SimpleQueue()
        self._deaths: Counter[int] = Counter()
        self._hands: list[_Hand] = []
        self._closed = False
        self._lock = threading.Lock()  # so that no process is hired behind the back of `close`
        try:
            for _ in range(lanes):
                threading.Thread(target=self._work, args=(self._hire(),), daemon=True).start()
        except BaseException:
            self.close()
            raise

    def next_finished(self, timeout: float) -> tuple[int, NDArray[Any]] | None:
        try:
            outcome = self._finished.get(timeout=timeout)
        except queue.Empty:
            return None
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def workers(self) -> tuple[Worker, ...]:
        hands = list(self._hands)
        if not self._processes:
            done = sum(hand.shards_done for hand in hands)
            return (Worker(pid=os.getpid(), state="working", shards_done=done),)
        return tuple(Worker(pid=h.pid, state=h.state, shards_done=h.shards_done) for h in hands)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for hand in self._hands:
            hand.stop()

    def _hire(self) -> _Hand | None:
        with self._lock:
            if self._closed:
                return None
            self._hands.append((_Process if self._processes else _Hand)(self._task))
            return self._hands[-1]

    def _work(self, hand: _Hand | None) -> None:
        try:
            while hand is not None and not self._closed:
                try:
                    shard = self._waiting.popleft()
                except IndexError:
                    hand.state = "idle"
                    return
                hand = self._attempt(hand, shard)
        except Exception as error:
            self._finished.put(error)

    def _attempt(self, hand: _Hand, shard: int) -> _Hand | None:
        """Run a shard, and return who is to run this lane's next one."""
        try:
            result = hand.run(shard)
        except _Died:
            hand.state = "lost"
            hand.stop()
            self._deaths[shard] += 1
            if self._deaths[shard] >= _DEATHS_PER_SHARD:
                raise SafeError(
                    f"{_DEATHS_PER_SHARD} workers died on the same shard.",
                    "The machine may be short of memory: try again with fewer workers.",
                ) from None
            self._waiting.appendleft(shard)
            return self._hire()
        hand.state = "working"
        hand.shards_done += 1
        self._finished.put((shard, result))
        return hand
