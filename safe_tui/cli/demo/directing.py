"""Plays the people of a study: the coordinator's operator and each site's IT."""

import json
import re
import signal
import sys
import time
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import typer

from safe_tui.cli import shell
from safe_tui.cli.demo.processes import (
    Process,
    Processes,
    free_address,
    require_success,
)
from safe_tui.errors import SafeError
from safe_tui.homes.home import POLICY_FILE, Home
from safe_tui.homes.reader import LedgerReader
from safe_tui.homes.status import result_lines
from safe_tui.machine import usable_cores
from safe_tui.simulation.dealing import Deal
from safe_tui.text import slug

_FINDING = re.compile(r"(Notice|Allowed) \(")


class _CoordinatorView(Home):
    role = "coordinator"


class Demo:
    def __init__(self, out: Path, deal: Deal, allowed: Collection[str] = ()) -> None:
        self._out = out
        self._allow = [f"--allow={name}" for name in allowed]
        self._home = out / "coordinator"
        self._test, self._files = deal.write(out / "data")
        self._processes = Processes()
        (out / "logs").mkdir()

    def run(self, options: Sequence[str], *, headless: bool) -> None:
        """`options` go to `safe-coordinator init`."""
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
        with ThreadPoolExecutor(1) as thread, self._processes:
            self._init(options)
            if headless:
                self._study(echo=True)
            else:
                self._watch(thread.submit(self._study, echo=False))
        bundle, test = shell.quoted(self._out / "bundle"), shell.quoted(self._test)
        shell.say(f"Check it all as an auditor would: safe audit {bundle} --test {test}")

    def _init(self, options: Sequence[str]) -> None:
        sites = f"--set=sites={json.dumps(list(self._files), ensure_ascii=False)}"
        arguments = [f"--test={self._test}", "--sites=", f"--address={free_address()}", sites]
        arguments += (*options, *self._allow)
        init = self._processes.start("coordinator", "init", self._home, *arguments, output="pipe")
        notices = init.communicate()[1].decode().splitlines()
        shell.notice(*(line for line in notices if not _FINDING.match(line)))  # shown already
        if init.returncode:
            raise typer.Exit(init.returncode)

    def _watch(self, study: Future[None]) -> None:
        console = self._processes.start("coordinator", "watch", self._home)
        while console.poll() is None:
            if study.done() and study.exception():
                console.terminate()
            time.sleep(0.1)
        if not study.done() and not ((state := self._read().state) and state.ending):
            raise SafeError(
                "The console was closed, so the demo has stopped.",
                f"What it made so far is in {self._out}.",
            )
        study.result()
        reader = self._read()
        assert reader.state and reader.folder
        shell.say(*result_lines(reader.state, reader.folder))

    def _study(self, *, echo: bool) -> None:
        log = self._log("coordinator")
        log.touch()
        server = self._processes.start(
            "coordinator", "run", self._home, "--headless", log=None if echo else log
        )
        while not (state := self._read().state):
            if server.poll() is not None:
                require_success(server, "The coordinator", log)
            time.sleep(0.1)
        with ThreadPoolExecutor(usable_cores()) as threads:
            agents = list(threads.map(lambda site: self._enter(site, state.digest), self._files))
        running = [("The coordinator", server, log), *agents]
        while running:
            for each in [each for each in running if each[1].poll() is not None]:
                require_success(each[1], each[0], each[2])
                running.remove(each)
            time.sleep(0.1)
        self._command(
            "export", "coordinator", "export", self._home, self._out / "bundle", "--with-game"
        )

    def _enter(self, site: str, digest: str) -> tuple[str, Process, Path]:
        home, invite = (
            self._out / "sites" / slug(site),
            self._home / "invites" / f"{slug(site)}.invite",
        )
        who, agent = f"site {site}", "institution_agent"
        home.mkdir(parents=True)
        # Nothing leaves this machine.
        (home / POLICY_FILE).write_text("allow_exact_uploads = true\n")
        files = f"--invite={invite}", f"--data={self._files[site]}"
        self._command(who, agent, "join", home, *files, *self._allow)
        self._command(who, agent, "approve", home, digest)
        log = self._log(who)
        return who, self._processes.start(agent, "run", home, "--headless", log=log), log

    def _command(self, who: str, program: str, *arguments: object) -> None:
        log = self._log(who)  # of its errors alone, since its findings may quote cells
        process = self._processes.start(program, *arguments, log=log, output="errors")
        require_success(process, who, log)

    def _log(self, who: str) -> Path:
        return self._out / "logs" / f"{slug(who.replace(' ', '-'))}.log"

    def _read(self) -> LedgerReader:
        with closing(LedgerReader(_CoordinatorView(self._home))) as reader:
            return reader
