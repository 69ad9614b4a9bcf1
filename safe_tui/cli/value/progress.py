"""The estimate and the progress of `safe value`, on standard error."""

import os
import sys
import time
from types import TracebackType
from typing import Self

from rich import progress as bars
from rich.console import Console

from safe_tui.cli import shell
from safe_tui.text import duration
from safe_tui.valuation import Progress

_LINE_SECONDS = 5  # between plain lines, where there is no terminal to draw a bar on
_INTERRUPTED = 130


class ProgressDisplay:
    def __init__(self, *, resumes: bool = True) -> None:
        self._advice = " The same command continues from the finished shards." if resumes else ""
        self._bar: bars.Progress | None = None
        self._last_line: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if self._bar is not None:
            self._bar.stop()
        if kind is KeyboardInterrupt:
            shell.notice(f"Stopped.{self._advice}")
            # The workers are gone, but a thread may be inside the compiler, which can crash an
            # orderly exit.
            os._exit(_INTERRUPTED)

    def update(self, progress: Progress) -> None:
        if self._last_line is None:
            self._last_line = time.monotonic()
            shell.notice(*_estimate(progress))
        elif sys.stderr.isatty():
            self._draw(progress)
        elif time.monotonic() - self._last_line >= _LINE_SECONDS:
            self._last_line = time.monotonic()
            shell.notice(f"{progress.done / progress.total:.0%}: {_pace(progress)}")

    def _draw(self, progress: Progress) -> None:
        if self._bar is None:
            self._bar = bars.Progress(
                bars.BarColumn(bar_width=None),
                bars.TaskProgressColumn(),
                bars.TextColumn("{task.description}", markup=False),
                console=Console(stderr=True),
                transient=True,
            )
            self._bar.add_task("", total=progress.total)
            self._bar.start()
        self._bar.update(bars.TaskID(0), completed=progress.done, description=_pace(progress))


def _estimate(progress: Progress) -> list[str]:
    lines = [
        f"{progress.engine} ({'exact' if progress.exact else 'sampled'}), "
        f"{progress.total:,} {progress.unit}: about {duration(max(1, progress.seconds_left))}, "
        f"{progress.memory / 1e6:,.0f} MB a worker."
    ]
    if progress.resumed:
        lines.append(f"Resuming: {progress.resumed:,} {progress.unit} are already done.")
    return lines


def _pace(progress: Progress) -> str:
    if progress.done == progress.resumed:
        return "starting (a first run compiles its kernels)"
    rate = f"{progress.rate:,.{0 if progress.rate >= 10 else 1}f} {progress.unit}/s, "
    return f"{rate if progress.rate else ''}{duration(progress.seconds_left)} left"
