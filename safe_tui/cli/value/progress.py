"""The estimate and the progress of `safe value`, on standard error."""

import os
from typing import Self

from safe_tui.cli import shell
from safe_tui.cli.bar import INTERRUPTED, Bar
from safe_tui.text import duration
from safe_tui.valuation import Progress


class ProgressDisplay:
    def __init__(self, *, resumes: bool = True) -> None:
        self._advice = " The same command continues from the finished shards." if resumes else ""
        self._bar: Bar | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        if self._bar:
            self._bar.close()
        if kind is KeyboardInterrupt:
            shell.notice(f"Stopped.{self._advice}")
            # The workers are gone, but a thread may be inside the compiler, which can crash an
            # orderly exit.
            os._exit(INTERRUPTED)

    def update(self, progress: Progress) -> None:
        if self._bar:
            text = f"{progress.done / progress.total:.0%}: {_pace(progress)}"
            self._bar.show(progress.done, progress.total, text)
        else:
            shell.notice(*_estimate(progress))
            self._bar = Bar()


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
