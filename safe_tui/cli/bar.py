"""The progress of a long command, on standard error."""

import sys
import time

from rich import progress as bars
from rich.console import Console

from safe_tui.cli import shell

INTERRUPTED = 130
"""The exit code after Ctrl-C."""
_LINE_SECONDS = 5


class Bar:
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
