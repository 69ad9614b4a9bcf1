"""How another process asks a home's one writer to act: a queue in SQLite."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import NoReturn

import psutil

from safe_tui.database import open_database
from safe_tui.errors import InputError, SafeError
from safe_tui.homes.home import Home, HomeBusyError
from safe_tui.records import Record

_TABLES = """
CREATE TABLE IF NOT EXISTS commands
(id INTEGER PRIMARY KEY AUTOINCREMENT, sender INTEGER NOT NULL, command TEXT NOT NULL, answer TEXT)
"""
_POLL_SECONDS = 0.1


class Command(Record):
    name: str
    arguments: tuple[str, ...] = ()


class _Answer(Record):
    text: str
    remedy: str | None = None
    """Set where the command was refused."""


Executor = Callable[[Command], Awaitable[str]]


def send(home: Home, command: Command, execute: Executor) -> str:
    """Have the running service carry out a command. With none running, take the lock and do it."""
    home.manifest()
    with closing(open_database(home.path / "commands.db", _TABLES)) as queue:
        with queue:
            ticket = queue.execute(
                "INSERT INTO commands (sender, command) VALUES (?, ?)",
                (psutil.Process().pid, command.model_dump_json()),
            ).lastrowid

        def answer() -> str | None:
            query = "SELECT answer FROM commands WHERE id = ?"
            text: str | None = queue.execute(query, (ticket,)).fetchone()[0]
            return text

        try:
            while not (text := answer()):
                try:
                    with home.lock(patience=0):
                        if not answer():  # the service may have answered just before it stopped
                            return asyncio.run(_awaited(execute(command)))
                except HomeBusyError:
                    time.sleep(_POLL_SECONDS)
        finally:
            with queue:
                queue.execute("DELETE FROM commands WHERE id = ?", (ticket,))
    given = _Answer.model_validate_json(text)
    if given.remedy is not None:
        raise InputError(given.text, given.remedy)
    return given.text


async def serve(home: Home, execute: Executor) -> NoReturn:
    """Answer commands for as long as the service runs."""
    with closing(open_database(home.path / "commands.db", _TABLES)) as queue:

        async def carry_out(ticket: int, command: str) -> None:
            answer = await _answer(Command.model_validate_json(command), execute)
            with queue:
                queue.execute("UPDATE commands SET answer = ? WHERE id = ?", (answer, ticket))

        while True:
            waiting = "SELECT id, sender, command FROM commands WHERE answer IS NULL ORDER BY id"
            for ticket, sender, command in queue.execute(waiting).fetchall():
                if not psutil.pid_exists(sender):  # or it might take effect days later
                    with queue:
                        queue.execute("DELETE FROM commands WHERE id = ?", (ticket,))
                    continue
                work = asyncio.create_task(carry_out(ticket, command))
                try:
                    await asyncio.shield(work)
                finally:
                    await work  # even when the service stops, or its sender would do it again
            await asyncio.sleep(_POLL_SECONDS)


async def _answer(command: Command, execute: Executor) -> str:
    try:
        answer = _Answer(text=await execute(command))
    except SafeError as error:
        answer = _Answer(text=error.cause, remedy=error.remedy)
    except OSError as error:
        answer = _Answer(text=f"{error}.", remedy="Check the path and the free disk space.")
    return answer.model_dump_json()


async def _awaited(work: Awaitable[str]) -> str:
    return await work
