"""The small file through which a running service tells the screens what the ledger cannot."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, Self

import psutil
from pydantic import Field

from safe_tui.errors import InputError
from safe_tui.homes.home import Home
from safe_tui.records import StoredRecord

_INTERVAL = 0.2


class ServiceProgress(StoredRecord):
    pid: int = Field(default_factory=os.getpid)
    born: float = Field(default_factory=lambda: psutil.Process().create_time())
    """Tells the service from a later process that got its pid."""
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, home: Home) -> Self | None:
        """The progress of the service that runs on this home, if one does."""
        with suppress(FileNotFoundError, InputError, psutil.Error):
            progress = cls.load(home.progress_file)
            process = psutil.Process(progress.pid)
            if abs(process.create_time() - progress.born) < 2 and process.status() != "zombie":
                return progress
        return None


async def publish(home: Home, snapshot: Callable[[], ServiceProgress]) -> NoReturn:
    published = None
    try:
        while True:
            if (current := snapshot()) != published:
                current.save(home.progress_file, durable=False)
                published = current
            await asyncio.sleep(_INTERVAL)
    finally:
        home.progress_file.unlink(missing_ok=True)
