"""The values: while they are computed, and when they are done."""

from collections.abc import Iterator

from textual.app import ComposeResult
from textual.content import Content

from coordinator.screens.snapshot import CoordinatorSnapshot
from safe_tui.protocol.narration import describe_pace
from safe_tui.ui.prose import BAD, BUSY, MUTED, WARN, Meter, Panel, Paragraph, plain
from safe_tui.ui.values import ValuesView
from safe_tui.valuation.results import Worker

_STATES = {
    "starting": ("○", MUTED),
    "working": ("●", BUSY),
    "idle": ("○", MUTED),
    "lost": ("✗", BAD),
}


class ValuationView(ValuesView[CoordinatorSnapshot]):
    def above(self) -> ComposeResult:
        self._pace = Panel("Valuation", id="pace")
        yield self._pace

    def partial(self, now: CoordinatorSnapshot) -> dict[str, float]:
        return now.valuation.partial if now.valuation else {}

    def show(self, now: CoordinatorSnapshot) -> None:
        super().show(now)
        self._pace.display = now.valuing or bool(now.valuation)
        if self._pace.display:
            live = now.valuation
            how = f": {live.engine}, {'exact' if live.exact else 'SAMPLED'}" if live else ""
            self._pace.show(_pace(now), f"Valuation{how}")


def _pace(now: CoordinatorSnapshot) -> Iterator[Paragraph]:
    if live := now.valuation:
        yield Meter(live.done, live.total)
    if now.paused:
        yield plain("Cancelled. The finished shards are kept: press r to resume.", f"bold {WARN}")
    elif not live:
        yield "Scoring the heads on the test set" if now.progress else "It goes on with `run`."
    else:
        yield describe_pace(live)
        yield from (_worker(*each) for each in enumerate(live.workers, 1))


def _worker(number: int, worker: Worker) -> Paragraph:
    mark, style = _STATES[worker.state]
    where = worker.address or f"pid {worker.pid}"
    return f"Worker {number}", Content.assemble(
        plain(f"{mark} {worker.state:<9}", style),
        plain(f"{worker.shards_done:>7,} shards done   "),
        plain(where, MUTED),
    )
