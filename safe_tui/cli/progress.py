"""The progress of a long command, on standard error."""

import os
import sys
import time
from typing import Self

from rich import progress as bars
from rich.console import Console

from safe_tui.cli import shell
from safe_tui.text import duration
from safe_tui.valuation import Progress

_INTERRUPTED = 130
"""The exit code after Ctrl-C."""
_LINE_SECONDS = 5

_RESUMED_SECONDS = 0.05  # a step that is this quick came from the work folder


class _ProgressBar:
    """A bar on a terminal, and elsewhere a plain line every few seconds."""

    def __init__(self) -> None:
        self._bar = bars.Progress(
            bars.BarColumn(bar_width=None),
            bars.TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            transient=True,
        )
        self._task = self._bar.add_task("")
        self._last_line = time.monotonic()

    def show(self, done: float, total: float, text: str) -> None:
        if sys.stderr.isatty():
            self._bar.update(self._task, completed=done, total=total, description=text)
            self._bar.start()
        elif time.monotonic() - self._last_line >= _LINE_SECONDS:
            self._last_line = time.monotonic()
            shell.notice(text)

    def close(self) -> None:
        if self._bar.live.is_started:  # or it prints an empty line
            self._bar.stop()


class ProgressDisplay:
    """The estimate and the progress of a valuation."""

    def __init__(self, *, resumes: bool = True) -> None:
        self._advice = " The same command continues from the finished shards." if resumes else ""
        self._bar: _ProgressBar | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        if self._bar:
            self._bar.close()
        if kind is KeyboardInterrupt:
            shell.notice(f"Stopped.{self._advice}")
            # The workers are gone, but a thread may be inside the compiler, which can crash an
            # orderly exit.
            os._exit(_INTERRUPTED)

    def update(self, progress: Progress) -> None:
        if self._bar:
            text = f"{progress.done / progress.total:.0%}: {_pace(progress)}"
            self._bar.show(progress.done, progress.total, text)
        else:
            shell.notice(*_estimate(progress))
            self._bar = _ProgressBar()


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


class StepDisplay:
    """The progress of a simulation."""

    def __init__(self) -> None:
        self._bar = _ProgressBar()
        self._what, self._since, self._done_then = "", 0.0, 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        self._bar.close()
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
        self._bar.show(done, steps, text)
