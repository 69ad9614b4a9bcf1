"""The commands by which the coordinator's operator changes a study. The caller holds the lock."""

import asyncio
from contextlib import ExitStack, closing
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from coordinator.home import CoordinatorHome, StudyFiles
from coordinator.keeper import Keeper
from coordinator.protocol import ending_without
from coordinator.registry import Registry
from safe_tui.errors import InputError, OutOfTurnError
from safe_tui.federation.history import statements as said
from safe_tui.homes import commands
from safe_tui.homes.commands import Command
from safe_tui.records import first_fault
from safe_tui.study.file import add_site, read_study
from safe_tui.study.sites import SiteName
from safe_tui.text import listing

EVEN_IF_IT_ENDS = "even-if-it-ends"


class Admin:
    def __init__(self, home: CoordinatorHome, registry: Registry, keeper: Keeper | None) -> None:
        """There is no keeper until the study is frozen."""
        self._home = home
        self._registry = registry
        self._keeper = keeper

    async def execute(self, command: Command) -> str:
        try:
            match command.name, *command.arguments:
                case "invite", site:
                    return self._invite(site)
                case "revoke", site, *options:
                    return self._revoke(site, may_end=EVEN_IF_IT_ENDS in options)
                case ("pause" | "resume" as name,):
                    return self._set_paused(name == "pause")
                case "abort", reason:
                    return self._abort(reason)
                case "export", path, contents, *study:
                    return await self._export(Path(path), contents == "with-game", *study)
        except OutOfTurnError as error:
            raise InputError(error.cause, error.remedy) from None
        raise InputError("The running service does not know this command.", "Restart it.")

    def _invite(self, site: str) -> str:
        try:
            TypeAdapter(SiteName).validate_python(site)
        except ValidationError as error:
            raise InputError(f"Bad name: {first_fault(error)}.", "Choose another.") from None
        if not self._keeper:
            if site not in read_study(self._home.study_file).sites:
                add_site(self._home.study_file, site)
        elif not (member := self._keeper.state.members.get(site)):
            state = self._keeper.state
            state.study.valuation.check_reach([*state.remaining, site])
            digest = state.digest
            self._keeper.declare(said.Invited(time=said.now(), study=digest, site=site))
        elif member.left:
            raise InputError(
                f"{site} is {member.left}, which is final for this study.",
                "Invite it under another name.",
            )
        elif not self._keeper.state.ending and not self._keeper.state.can_enrol(site):
            raise InputError(
                f"It is too late for {site} to enrol in this study.",
                "Invite it once the study has ended.",
            )
        self._registry.invite(site, self._home.manifest().address)
        return f"Send {self._home.invite_file(site)} to {site}, privately. It works once."

    def _revoke(self, site: str, *, may_end: bool) -> str:
        state = self._frozen("Take the site out of `sites` in study.toml instead.").state
        if site not in state.members and site not in self._registry.invited():
            raise InputError(
                f"No site is named {site}.", f"The sites: {listing(state.members, 40)}."
            )
        if (reason := ending_without(state, site)) and not may_end:
            raise InputError(
                f"Revoking {site} would end the study as failed, with no result: {reason}",
                "Nothing was changed. Invite another site first, or add --yes to end it.",
            )
        if site in state.remaining and not state.ending:
            self._frozen().declare(said.Revoked(time=said.now(), study=state.digest, site=site))
        self._registry.revoke(site)
        return f"{site} is revoked."

    def _set_paused(self, paused: bool) -> str:
        self._home.amend_manifest(paused=paused)
        if self._keeper:
            self._keeper.changed.ring()
        return "Valuation is paused; its finished shards are kept." if paused else "Resumed."

    def _abort(self, reason: str) -> str:
        keeper = self._frozen("`init` can simply draft another.")
        keeper.declare(
            said.Failed(time=said.now(), study=keeper.state.digest, reason=reason[:1000])
        )
        return "The study has ended as failed. The sites learn of it while `run` is running."

    async def _export(self, path: Path, with_game: bool, study_id: str | None = None) -> str:
        from coordinator.export import plan_export

        studies = sorted(file.parent.name for file in self._home.path.glob("studies/*/ledger.db"))
        remedy = f"This home's studies, for --study-id: {listing(studies, 10) or 'none yet'}."
        if study_id is None:
            write = plan_export(self._frozen(remedy), with_game=with_game)
        elif study_id in studies:
            files = StudyFiles(self._home.study_folder(study_id).path)
            with closing(Keeper(files, self._home.identity().signing_key)) as keeper:
                write = plan_export(keeper, with_game=with_game)
        else:
            raise InputError(f"This home has no study {study_id}.", remedy)
        await asyncio.to_thread(write, path)
        return f"Wrote the bundle {path}."

    def _frozen(self, remedy: str = "Start it with `safe-coordinator run`.") -> Keeper:
        if not self._keeper:
            raise InputError("The study is still a draft.", remedy)
        return self._keeper


def send(home: CoordinatorHome, name: str, *arguments: str) -> str:
    """Carry out a command from outside the service, whether or not one is running."""

    async def alone(command: Command) -> str:
        with ExitStack() as stack:
            registry, keeper = stack.enter_context(closing(Registry(home))), None
            if folder := home.current_study():
                keeper = Keeper(StudyFiles(folder.path), home.identity().signing_key)
                stack.callback(keeper.close)
            return await Admin(home, registry, keeper).execute(command)

    return commands.send(home, Command(name=name, arguments=arguments), alone)
