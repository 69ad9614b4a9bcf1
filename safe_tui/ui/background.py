"""Blocking calls, kept off the screens' loop."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from safe_tui.errors import InputError

T = TypeVar("T")


async def in_background(call: Callable[[], T]) -> T:
    """Faults of the disk come out as `InputError`.

    The thread is a daemon, unlike a thread worker's, so that quitting never waits for a large
    file or for a service that has stopped answering.
    """
    outcome: Future[T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(call())
            except Exception as error:
                outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        return await asyncio.wrap_future(outcome)
    except (OSError, sqlite3.DatabaseError) as error:
        raise InputError(
            f"{error}.", "Check the path, its permissions and the free disk space."
        ) from None
