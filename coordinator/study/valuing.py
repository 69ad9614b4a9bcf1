"""The heads become the result. Blind heads are valued while the sites train."""

import asyncio
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from coordinator.home import StudyFiles
from coordinator.study.summing import discard_updates
from coordinator.study.writer import LedgerWriter
from safe_tui.data import Dataset
from safe_tui.files import write_atomically
from safe_tui.homes.results import save_results
from safe_tui.ledger import statements
from safe_tui.ledger.statements import Finished
from safe_tui.outcomes import Scores
from safe_tui.protocol.attendance import took_part
from safe_tui.protocol.narration import describe_pace, log
from safe_tui.protocol.state import Answer, StudyState
from safe_tui.steps.lineup import Lineup, ensemble_scores
from safe_tui.tasks import until_first
from safe_tui.text import slug
from safe_tui.trust.signing import sha256
from safe_tui.valuation import Cluster, Progress

if TYPE_CHECKING:
    from safe_tui.valuation.shares import Appraisal

_LOG_SECONDS = 5


class _Solved(NamedTuple):
    game_digest: str
    ensemble: Scores
    appraisal: "Appraisal"


@dataclass
class Valuer:
    """It starts again whenever a head comes or a site leaves, and stops while it is paused."""

    writer: LedgerWriter
    test_set: Dataset
    is_paused: Callable[[], bool]
    cluster: Cluster | None
    workers: int | None
    progress: Progress | None = None
    _valued: tuple[dict[str, Answer], _Solved] | None = None
    _logged: float = 0

    def result(self) -> Finished | None:
        """For the heads that are in now, once they are valued. Only this step needs the rounds."""
        state = self.writer.state
        if not self._valued or self._valued[0] != state.valued:
            return None
        stamp: dict[str, Any] = {"time": statements.now(), "study": state.digest}
        digest, ensemble, appraisal = self._valued[1]
        found = appraisal.divide(took_part(state))
        return Finished(
            **stamp, model=state.model, games=(digest,), ensemble=ensemble, assessment=found
        )

    async def run(self) -> NoReturn:
        while True:
            heads, cancel = self.writer.state.valued, threading.Event()
            is_done = self._valued and self._valued[0] == heads
            if not heads or is_done or self._is_overtaken(heads):
                await self.writer.changed.wait()
                continue
            try:
                await until_first(self._value(heads, cancel), self._watch(heads))
            finally:
                cancel.set()

    def _is_overtaken(self, heads: dict[str, Answer]) -> bool:
        return (
            bool(self.writer.state.ending) or self.writer.state.valued != heads or self.is_paused()
        )

    async def _watch(self, heads: dict[str, Answer]) -> None:
        while not self._is_overtaken(heads):
            await self.writer.changed.wait()

    async def _value(self, heads: dict[str, Answer], cancel: threading.Event) -> None:
        lineup = Lineup.of(self.writer.state, self.writer.files.tensors.open)
        if not self._is_overtaken(heads):
            self._valued = heads, await asyncio.to_thread(self._solve, lineup, cancel)
            self.writer.changed.ring()

    def _solve(self, lineup: Lineup, cancel: threading.Event) -> _Solved:
        game, files = lineup.play(self.test_set), self.writer.files
        appraisal = lineup.appraise(
            game,
            workers=self.workers,
            on_progress=self._on_progress,
            cancel=cancel,
            work_dir=files.shards,
            cluster=self.cluster,
        )
        digest = sha256(game_file := game.to_bytes())
        write_atomically(files.game(digest), game_file)
        return _Solved(digest, ensemble_scores(game), appraisal)

    def _on_progress(self, now: Progress) -> None:
        self.progress = now
        if time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged = time.monotonic()
            log.info("Valuing by %s: %s", now.engine, describe_pace(now))


def publish(files: StudyFiles, state: StudyState) -> None:
    """Tidy up after a study that has ended, and save what a finished one made."""
    discard_updates(files, state)
    if isinstance(state.ending, Finished):
        save_results(files, state)
        (folder := files.results / "heads").mkdir(exist_ok=True)
        for site, head in state.valued.items():
            data = files.tensors.read(head.upload.plaintext)
            write_atomically(folder / f"{slug(site)}.safetensors", data)
