"""The real services, which crash at their real writes and start again."""

import asyncio
import sqlite3
from contextlib import suppress
from functools import partial
from pathlib import Path

from coordinator.service import CoordinatorService


class PowerCut(OSError):
    pass


class PowerCuts:
    """Fails a home's writes before or after they land, until its service restarts.

    A write lands when SQLite commits it, or when its file takes its final name.
    `strikes` is asked on both sides of each write, with the home's path.
    """

    def __init__(self, monkeypatch, study, strikes):
        self.study, self.strikes, self.down, self.count = study, strikes, set(), 0
        self.homes = [study.home.path, *(study.agent_home(site).path for site in study.sites)]
        cuts, replace = self, Path.replace

        class Unreliable(sqlite3.Connection):
            def __exit__(self, *raised):
                file = Path(self.execute("PRAGMA database_list").fetchone()[2])
                try:
                    return cuts.around(file, super().__exit__, *raised)
                finally:
                    self.rollback()

        monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=Unreliable))
        monkeypatch.setattr(Path, "replace", lambda old, new: self.around(new, replace, old, new))
        monkeypatch.setattr(asyncio, "to_thread", self.to_thread)

    @staticmethod
    async def to_thread(work, *arguments):
        """A real crash ends a service's threads, so none may work on beside its successor."""
        done = asyncio.get_running_loop().run_in_executor(None, work, *arguments)
        try:
            return await asyncio.shield(done)
        finally:
            await asyncio.gather(done, return_exceptions=True)

    def around(self, file, land, *arguments):
        home = next((home for home in self.homes if file.is_relative_to(home)), None)
        if not home or file.name == "progress.json":  # which is written by the clock
            return land(*arguments)
        self.maybe_cut(home)
        answer = land(*arguments)
        self.maybe_cut(home)
        return answer

    def maybe_cut(self, home):
        if home not in self.down and self.strikes(home):
            self.down.add(home)
            self.count += 1
        if home in self.down:
            raise PowerCut("power cut")

    async def keep_running(self, home, service):
        while not asyncio.current_task().cancelling():  # a cut during its stop hides that it stops
            self.down.discard(home.path)
            with suppress(PowerCut):
                return await service()
        raise asyncio.CancelledError

    async def run(self):
        """Until every site is done."""
        study = self.study
        async with asyncio.TaskGroup() as services:  # an error in any of them ends it at once
            coordinator = services.create_task(self.keep_running(study.home, self._serve))
            agents = (
                self.keep_running(study.agent_home(s), partial(study.agent, s)) for s in study.sites
            )
            await asyncio.wait(list(map(services.create_task, agents)))
            coordinator.cancel()

    async def _serve(self):
        service = CoordinatorService(self.study.home)
        self.study.live = service.writer.state
        await service.run(None)
