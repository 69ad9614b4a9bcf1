"""The progress of `safe simulate`, on standard error."""

import sys
import time
from types import TracebackType
from typing import Self

from safe_tui.cli import shell
from safe_tui.cli.bar import INTERRUPTED, Bar
from safe_tui.text import duration

_RESUMED_SECONDS = 0.05  # a step that is this quick came from the work folder


class StepDisplay:
    def __init__(self) -> None:
        self._bar = Bar()
        self._what, self._since, self._done_then = "", 0.0, 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._bar.close()
        if kind is KeyboardInterrupt:
            shell.notice("Stopped. The same command continues from the finished steps.")
            sys.exit(INTERRUPTED)

    def update(self, what: str, done: float, steps: float) -> None:
        now = time.monotonic()
        if what != self._what or done < self._done_then or now - self._since < _RESUMED_SECONDS:
            self._what, self._since, self._done_then = what, now, done
        text = f"{what}: {done / steps:.0%}"
        if done > self._done_then:
            left = (steps - done) * (now - self._since) / (done - self._done_then)
            text += f", {duration(left)} left"
        self._bar.show(done, steps, text)
