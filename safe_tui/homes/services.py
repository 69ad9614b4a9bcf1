"""What the two services share."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, NoReturn

from safe_tui.errors import SafeError
from safe_tui.federation.history import statements as said
from safe_tui.federation.history.state import StudyState
from safe_tui.federation.narration import describe, is_routine
from safe_tui.trust.certificates import expiry_warning

log = logging.getLogger("safe")


class StudyFailedError(SafeError):
    def __init__(self, failed: said.Failed) -> None:
        super().__init__(
            f"The study failed: {failed.reason}",
            "The coordinator can draft another with `safe-coordinator init`.",
        )


class Bell:
    """Wakes every task that waits for something to change."""

    def __init__(self) -> None:
        self._rung = asyncio.Event()

    def ring(self) -> None:
        self._rung.set()
        self._rung = asyncio.Event()

    async def wait(self, seconds: float | None = None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._rung.wait()


async def until_first(*work: Coroutine[Any, Any, object]) -> None:
    """Run these together until one returns or raises, then cancel the others."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()


async def watch_expiry(authority: str, show: Callable[[tuple[str, ...]], None]) -> NoReturn:
    """Say daily, in the log and on the screens, when the certificates are near their end."""
    while True:
        show(warnings := expiry_warning(authority))
        for warning in warnings:
            log.warning("%s", warning)
        await asyncio.sleep(24 * 3600)


def log_statement(statement: said.Statement, state: StudyState) -> None:
    if not is_routine(statement):
        log.info(
            "%s",
            describe(statement, state),
            extra={"entry": state.size - 1, "kind": statement.kind},
        )
