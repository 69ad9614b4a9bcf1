"""`run` and `watch`: a service with plain log lines, a service under its screens, or screens."""

import asyncio
import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from logging.handlers import RotatingFileHandler
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any, Protocol

from safe_tui.cli import shell
from safe_tui.errors import InputError
from safe_tui.text import printable

Work = Coroutine[Any, Any, None]


class Screens(Protocol):
    def run_or_raise(self) -> None: ...


def has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def require_terminal() -> None:
    if not has_terminal():
        raise InputError("The screens need a terminal.", "Use `status` in a script.")
    shell.switch_to_utf8(sys.__stderr__)  # Textual draws there, and escapes would break its lines


def log_to(file: Path, *, echo: bool, as_json: bool = False) -> None:
    logging.raiseExceptions = False  # a full disk is reported once, by whatever stops the service
    log = logging.getLogger("safe")
    log.setLevel(logging.INFO)
    handlers: list[logging.Handler] = [RotatingFileHandler(file, "a", 2**20, 3, "utf-8")]
    if echo:
        handlers.append(logging.StreamHandler(sys.stdout))
    for handler in handlers:
        plain = _PlainLines("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S")
        handler.setFormatter(_JsonLines() if as_json and handler is not handlers[0] else plain)
        log.addHandler(handler)


def run_headless(service: Work) -> None:
    async def until_terminated() -> None:
        task = asyncio.ensure_future(service)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        await asyncio.wait([task])
        if task.cancelled():
            logging.getLogger("safe").info("Stopped. `run` carries on from here.")
        else:
            task.result()

    asyncio.run(until_terminated())


def run_with_screens(
    service: Work, screens: Callable[[threading.Event], Screens], noise: Path
) -> None:
    """Either side ends the other. `screens` is given an event on which it must close."""
    closing = threading.Event()

    async def until_closing() -> None:
        task = asyncio.ensure_future(service)
        try:
            while not closing.is_set() and not task.done():
                await asyncio.wait([task], timeout=0.2)
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task
        finally:
            closing.set()

    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda *_: closing.set())
    with _stderr_to(noise), ThreadPoolExecutor(1) as thread:
        resource_tracker.ensure_running()  # it cannot start once Textual has captured stderr
        outcome = thread.submit(asyncio.run, until_closing())
        try:
            screens(closing).run_or_raise()
        finally:
            closing.set()
    outcome.result()


@contextmanager
def _stderr_to(file: Path) -> Iterator[None]:
    """Keep gRPC and child processes from drawing on the screens, which use `sys.__stderr__`."""
    original = sys.__stderr__
    with os.fdopen(os.dup(2), "w", encoding="utf-8") as terminal, file.open("wb") as noise:
        sys.__stderr__ = terminal  # type: ignore[misc]
        os.dup2(noise.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(terminal.fileno(), 2)
            sys.__stderr__ = original  # type: ignore[misc]


class _PlainLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        return json.dumps(
            line | {key: vars(record)[key] for key in ("entry", "kind") if key in vars(record)}
        )
