"""The progress of `safe simulate`, on standard error."""

import sys
import time
from types import TracebackType
from typing import Self

from rich import progress as bars
from rich.console import Console

from safe_tui.cli import shell
from safe_tui.text import duration

_LINE_SECONDS = 10  # between plain lines, where there is no terminal to draw a bar on
_RESUMED_SECONDS = 0.05  # a step that is this quick came from the work folder
_INTERRUPTED = 130


class StepDisplay:
    def __init__(self) -> None:
        self._bar = bars.Progress(
            bars.BarColumn(bar_width=None),
            bars.TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            transient=True,
        )
        self._task = self._bar.add_task("")
        self._last_line = time.monotonic()
        self._what, self._since, self._done_then = "", 0.0, 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
        if kind is KeyboardInterrupt:
            shell.notice("Stopped. The same command continues from the finished steps.")
            sys.exit(_INTERRUPTED)

    def update(self, what: str, done: float, steps: float) -> None:
        now = time.monotonic()
        if what != self._what or done < self._done_then or now - self._since < _RESUMED_SECONDS:
            self._what, self._since, self._done_then = what, now, done
        text = f"{what}: {done / steps:.0%}"
        if done > self._done_then:
            left = (steps - done) * (now - self._since) / (done - self._done_then)
            text += f", {duration(left)} left"
        if sys.stderr.isatty():
            self._bar.update(self._task, completed=done, total=steps, description=text)
            self._bar.start()
        elif now - self._last_line >= _LINE_SECONDS:
            self._last_line = now
            shell.notice(text)
