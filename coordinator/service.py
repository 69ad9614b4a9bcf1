"""The coordinator's service: it owns the socket, the clock and the disk, and obeys `protocol`."""

import asyncio
import threading
import time
from collections.abc import Collection
from contextlib import suppress

from coordinator import averaging, protocol, valuing
from coordinator.admin import Admin
from coordinator.exchange import Exchange
from coordinator.freezing import freeze, is_edited
from coordinator.frozen_test_set import load_test_set
from coordinator.home import CoordinatorHome, StudyFiles
from coordinator.intake import Intake
from coordinator.keeper import Keeper
from coordinator.presence import Presence
from coordinator.progress import CoordinatorProgress
from coordinator.registry import Registry
from coordinator.reporting import plan_report
from coordinator.server import Servicer
from safe_tui.errors import InputError
from safe_tui.federation.history import statements as said
from safe_tui.federation.narration import describe_pace, describe_phase
from safe_tui.homes import commands, progress
from safe_tui.homes.services import StudyFailedError, log, until_first, watch_expiry
from safe_tui.homes.status import result_lines
from safe_tui.machine import is_loopback
from safe_tui.text import duration, listing
from safe_tui.trust.sealing import SealingKey
from safe_tui.valuation import Cluster, Progress
from safe_tui.wire.addresses import Address
from safe_tui.wire.channels import open_server
from safe_tui.wire.safe_pb2_grpc import add_CoordinatorServicer_to_server

FAREWELL_SECONDS = 60.0
"""How long a headless run waits for the sites to fetch the result."""
_REMINDER_SECONDS = 30


class CoordinatorService:
    def __init__(
        self,
        home: CoordinatorHome,
        cluster: Cluster | None = None,
        workers: int | None = None,
        allowed: Collection[str] = (),
    ) -> None:
        """The caller holds the home's lock. A draft is frozen here, despite `allowed` doubts."""
        if not home.current_study():
            freeze(home, allowed)
        folder = home.current_study()
        assert folder
        self._home = home
        self._cluster = cluster
        self._identity = home.identity()
        self._files = StudyFiles(folder.path)
        self.keeper = Keeper(self._files, self._identity.signing_key)
        self._state = self.keeper.state
        self._workers = workers or self._state.study.valuation.workers
        self._test_set = load_test_set(self._files, self._state.frozen)
        self._registry = Registry(home)
        self._exchange = Exchange(self.keeper)
        self._presence = Presence()
        manifest = home.manifest()
        dialled = Address.parse(manifest.address)
        # The dialled name may be a firewall's, which this machine could not bind.
        self._listen = dialled if is_loopback(dialled.host) else Address("[::]", dialled.port)
        if manifest.listen:
            self._listen = Address.parse(manifest.listen)
        self._warnings: tuple[str, ...] = ()
        self._waiting_since = time.time()
        self._valuation: Progress | None = None

    async def run(self, farewell: float | None = FAREWELL_SECONDS) -> None:
        """Serve until the study has ended and the sites know it; with no farewell, for ever."""
        identity = self._identity
        try:
            server = open_server(self._listen, identity.authority.certificate, identity.server)
            intake = Intake(self.keeper, self._exchange, SealingKey(identity.sealing_secret))
            servicer = Servicer(self.keeper, self._registry, intake, self._exchange, self._presence)
            add_CoordinatorServicer_to_server(servicer, server)
            await server.start()
            try:
                self._introduce()
                await until_first(
                    self._conduct(farewell),
                    commands.serve(
                        self._home, Admin(self._home, self._registry, self.keeper).execute
                    ),
                    progress.publish(self._home, self._progress),
                    servicer.until_broken(),
                    self._presence.announce(self._state),
                    watch_expiry(identity.authority.certificate, self._warn),
                )
            finally:
                self.keeper.news.ring()  # so that waiting calls end within the grace
                self._exchange.moved.ring()
                await server.stop(grace=1)
                intake.close()
        finally:
            self.keeper.close()
            self._registry.close()
        if isinstance(self._state.ending, said.Failed):
            raise StudyFailedError(self._state.ending)

    def _warn(self, warnings: tuple[str, ...]) -> None:
        self._warnings = warnings

    def _introduce(self) -> None:
        log.info("Listening on %s, for the study with digest %s", self._listen, self._state.digest)
        with suppress(InputError, OSError):
            if is_edited(self._home, self._state.study):
                log.warning("study.toml was edited after the study was frozen; that has no effect")
        log.info("%s", describe_phase(self._state))

    async def _conduct(self, farewell: float | None) -> None:
        began = reminded = time.monotonic()
        while not self._state.ending:
            waited, board = time.monotonic() - began, self._exchange.board
            step = protocol.next_step(self._state, said.now(), waited, self._presence, board)
            match step:
                case None:
                    if time.monotonic() - reminded > _REMINDER_SECONDS:
                        self._remind(waited)
                        reminded = time.monotonic()
                    await self.keeper.changed.wait(0.5)
                case protocol.CloseStep():
                    self._exchange.close(step.step)
                case protocol.Average():
                    study, closed = self._state.study, step.round
                    averaged = await asyncio.to_thread(
                        averaging.average, self._files, study, closed, board, self._test_set
                    )
                    if not self._state.ending:
                        self.keeper.declare(averaged)
                        await asyncio.to_thread(averaging.discard_updates, self._files, self._state)
                case protocol.Value() if self._home.manifest().paused:
                    log.warning("Valuation is paused until `safe-coordinator resume`")
                    while self._home.manifest().paused and not self._state.ending:
                        await self.keeper.changed.wait()
                case protocol.Value():
                    await self._value()
                case _:
                    self.keeper.declare(step)
                    if board and isinstance(step, said.Opened):  # the last attempt's are no use
                        self._exchange.moved.ring()
                        await asyncio.to_thread(averaging.discard_updates, self._files, self._state)
            if isinstance(step, said.Opened | said.Closed | protocol.CloseStep):
                began = reminded = time.monotonic()
                self._waiting_since = time.time()
        self._exchange.moved.ring()
        await asyncio.to_thread(valuing.publish, self._files, self._state)
        for line in result_lines(self._state, self._files):
            log.info("%s", line)
        witnessed = dict(self.keeper.witnessed)
        log.info("The report is %s", await asyncio.to_thread(plan_report(self.keeper)))
        await self._bid_farewell(FAREWELL_SECONDS if farewell is None else farewell)
        if self.keeper.witnessed != witnessed:  # it says who has cosigned the end
            await asyncio.to_thread(plan_report(self.keeper))
        if farewell is None:
            await asyncio.Event().wait()

    def _remind(self, waited: float) -> None:
        board = self._exchange.board
        awaited = board.awaited if board else self._state.awaited
        offline = [site for site in awaited if site not in self._presence]
        lost = f"; offline: {listing(offline)}" if offline else ""
        log.info("%s, for %s%s", describe_phase(self._state, awaited), duration(waited), lost)

    async def _value(self) -> None:
        """Value the heads, unless a site leaves, or the operator pauses or aborts meanwhile."""
        state, heads, cancel = self._state, self._state.valued, threading.Event()
        logged = 0.0

        def on_progress(now: Progress) -> None:
            nonlocal logged
            self._valuation = now
            if time.monotonic() - logged > 5:
                logged = time.monotonic()
                log.info("Valuing by %s: %s", now.engine, describe_pace(now))

        def overtaken() -> bool:
            return bool(state.ending) or state.valued != heads or self._home.manifest().paused

        async def solve() -> None:
            result = await asyncio.to_thread(
                valuing.value,
                self._files,
                state,
                self._test_set,
                on_progress,
                cancel,
                self._cluster,
                self._workers,
            )
            if not overtaken():
                self.keeper.declare(result)

        async def watch() -> None:
            while not overtaken():
                await self.keeper.changed.wait()

        try:
            await until_first(solve(), watch())
        finally:
            cancel.set()

    async def _bid_farewell(self, patience: float) -> None:
        def uninformed() -> list[str]:
            enrolled = (site for site in self._state.remaining if self._state.members[site].key)
            return [
                site for site in enrolled if self.keeper.witnessed.get(site) != self._state.size
            ]

        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                while uninformed():
                    await self.keeper.changed.wait()
        if uninformed():
            log.warning("%s did not fetch the result; `run` serves it again", listing(uninformed()))

    def _progress(self) -> CoordinatorProgress:
        seen, board = self._presence.last_seen, self._exchange.board
        return CoordinatorProgress(
            warnings=self._warnings,
            waiting_since=self._waiting_since,
            last_seen={site: int(when) for site, when in seen.items()},
            online=tuple(site for site in seen if site in self._presence),
            step=board.stage if board else None,
            awaited=board.awaited if board else (),
            valuation=self._valuation,
        )
