"""A small study in one process, with real keys, real homes and real gRPC on loopback."""

import asyncio
import copy
import math
import shutil
import subprocess
import sys
import threading
from contextlib import asynccontextmanager, closing, suppress
from types import SimpleNamespace

import numpy as np

from coordinator import protocol
from coordinator.commands import admin, drafting
from coordinator.home import CoordinatorHome
from coordinator.service import CoordinatorService
from institution_agent.commands import consent, joining
from institution_agent.home import AgentHome
from institution_agent.learner import Learner
from institution_agent.service import AgentService
from institution_agent.site import Site
from safe_tui.cli.demo_run import free_address
from safe_tui.data import write_table
from safe_tui.homes.reader import LedgerReader
from safe_tui.study.file import chosen_keys
from safe_tui.text import slug
from safe_tui.wire.addresses import Address

SITES = ("north", "south", "east")
SECURE = "privacy.secure_aggregation=true"
PROGRAMS = {"safe": "safe_tui", "coordinator": "coordinator", "agent": "institution_agent"}


def write_patients(path, rows, seed):
    """Made-up patients, with numbers, a category, missing values and a label that they predict."""
    rng = np.random.default_rng(seed)
    age, marker = rng.normal(60, 10, rows), rng.normal(0, 1, rows)
    ward = rng.choice(["day", "night", "acute"], rows)
    risk = (age - 60) / 10 + 1.5 * marker + (ward == "acute") + rng.normal(-0.3, 0.7, rows)
    markers = ["" if rng.random() < 0.1 else f"{each:.2f}" for each in marker]
    outcome = np.where(risk > 0, "ill", "well")
    table = zip((f"{each:.1f}" for each in age), markers, ward, outcome, strict=True)
    write_table(path, ["age", "marker", "ward", "outcome"], table)
    return path


def command(program, *arguments):
    return [sys.executable, "-m", PROGRAMS[program], *map(str, arguments)]


def call(program, *arguments, code=0):
    """Run a command as a user would, and check its exit code."""
    done = subprocess.run(command(program, *arguments), capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == code, done.stdout + done.stderr
    return done


async def until(condition):
    async with asyncio.timeout(90):
        while not condition():
            await asyncio.sleep(0.02)


@asynccontextmanager
async def running(work):
    """A service as a task, stopped at the end of the block. Its own error comes out there."""
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        if not task.done():
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task
        elif not task.cancelled():
            task.exception()


def hold_training(monkeypatch):
    """Sites train only once `go_on` is set. `rows` notes what each training was given."""
    held, answer = SimpleNamespace(rows=[], go_on=threading.Event()), Learner.answer

    def slowly(learner, *given):
        held.rows.append(len(learner.data.labels))
        held.go_on.wait(60)
        return answer(learner, *given)

    monkeypatch.setattr(Learner, "answer", slowly)
    return held


class Consortium:
    def __init__(self, folder, *settings, sites=SITES, test=None, data=None, label="outcome"):
        self.folder, self.sites = folder, sites
        self.test = test or write_patients(folder / "test.csv", 120, seed=0)
        self.data = data or {}
        self.home = CoordinatorHome(folder / "coordinator")
        self.address = Address.parse(free_address())
        self._label = label
        self.draft("training.rounds=3", *settings)

    def copy_to(self, folder):
        """The same study in another folder, for a test that changes it."""
        other = copy.copy(self)
        other.folder = shutil.copytree(self.folder, folder / "copy")
        other.home = CoordinatorHome(other.folder / "coordinator")
        return other

    def draft(self, *settings):
        """Rounds are plain unless the settings have `SECURE`."""
        settings = ("privacy.secure_aggregation=false", *settings)
        keys = chosen_keys(None, self._label, settings) | {"sites": list(self.sites)}
        return drafting.init(self.home, self.test, self.address, keys)

    def pass_timeout_once(self, monkeypatch):
        """Let the open round's time run out, without waiting for it."""
        current, next_action = self.live.open_round, protocol.next_action

        def late(state, now, waited, *rest):
            return next_action(
                state, now, math.inf if state.open_round is current else waited, *rest
            )

        monkeypatch.setattr(protocol, "next_action", late)

    def agent_home(self, site):
        return AgentHome(self.folder / "sites" / slug(site))

    def data_of(self, site):
        if site not in self.data:
            number = self.sites.index(site) + 1 if site in self.sites else 9
            path = self.folder / f"{slug(site)}.csv"
            self.data[site] = write_patients(path, 30 * number + 10, seed=number)
        return self.data[site]

    def state(self, site=None):
        with closing(LedgerReader(self.agent_home(site) if site else self.home)) as reader:
            return reader.state

    @asynccontextmanager
    async def coordinator(self, farewell=None):
        with self.home.lock():
            self.service = CoordinatorService(self.home)
            self.live = self.service.writer.state
            async with running(self.service.run(farewell)) as task:
                await until(lambda: self.home.progress_file.exists() or task.done())
                yield task

    async def agent(self, site, **options):
        with self.agent_home(site).lock():
            await AgentService(self.agent_home(site)).run(**options)

    async def join(self, site, home=None, invite=True):
        file = self.home.invite_file(site) if invite else None
        return await joining.join(home or self.agent_home(site), file, self.data_of(site))

    async def enter(self, *sites, invite=True):
        for site in sites:
            state, _ = await self.join(site, invite=invite)
            await asyncio.to_thread(consent.approve, self.agent_home(site), state.digest)

    async def admin(self, *words):
        return await asyncio.to_thread(admin.send, self.home, *words)

    @asynccontextmanager
    async def by_hand(self, name):
        """A site whose every step is the test's to take."""
        home = self.agent_home(name)
        with closing(Site(home, home.joined())) as site:
            async with site.connect() as link:
                await site.sync(link)
                yield site, link

    async def run(self, invite=True):
        async with self.coordinator(farewell=60) as coordinator:
            await self.enter(*self.sites, invite=invite)
            await asyncio.gather(coordinator, *map(self.agent, self.sites))
        return self.state()

    def export(self, name, contents="with-game"):
        admin.send(self.home, "export", str(self.folder / name), contents)
        return self.folder / name
