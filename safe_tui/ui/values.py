"""The result, as both consoles show it."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from textual.app import ComposeResult
from textual.containers import Container, Vertical

from safe_tui.ledger.statements import Finished
from safe_tui.outcomes import Scores
from safe_tui.protocol.state import StudyState
from safe_tui.text import listing, sentence
from safe_tui.ui.frame import View
from safe_tui.ui.heat import HeatMap
from safe_tui.ui.plain import MUTED, WARN, plain
from safe_tui.ui.prose import Panel, Paragraph
from safe_tui.ui.snapshot import Snapshot
from safe_tui.ui.standings import Standings, particulars

Now = TypeVar("Now", bound=Snapshot)
_FEW_SITES = 18
"""Up to here, a large terminal has room for the heat map under the values."""


def score_table(rows: Mapping[str, Scores], bold: str = "") -> Iterator[Paragraph]:
    found = {name: scores.by_title() for name, scores in rows.items()}
    yield "", plain("  ".join(map(sentence, next(iter(found.values())))), MUTED)
    for name, scores in found.items():
        cells = (("n/a" if s is None else f"{s:.3f}").rjust(len(t)) for t, s in scores.items())
        yield name, plain("  ".join(cells), "bold" if name == bold else "")


class ValuesView(View[Now]):
    LABEL = "Values"
    SUMMARY = "Each site's value, share and flags"
    EXPLANATION = """A site's value is what its head adds to the score of a coalition of other
    sites, averaged over every order in which the sites could join.

    The whisker reaches to the end of the 95% interval. Sites that the test set cannot tell apart
    share a tier. A share is the site's part of the gain over the baseline; a negative gain gets
    nothing.

    Alone is the score of the site's head by itself. Leave-one-out is what the full ensemble loses
    without it. A site marked ! is flagged: move to it for the evidence. A flag changes no value."""

    def __init__(self) -> None:
        super().__init__()
        self.table = Standings()
        self._site, self._scores = Panel("Site", id="site"), Panel("Scores", id="scores")
        self._heat = HeatMap("class")
        self._result: Finished | None = None

    def compose(self) -> ComposeResult:
        with Vertical(classes="main"):
            yield from self.above()
            yield self.table.add_class("first")
            yield self._heat
        yield Container(self._site, *self.beside(), self._scores, classes="side")

    def above(self) -> ComposeResult:
        yield from ()

    def beside(self) -> ComposeResult:
        yield from ()

    def partial(self, now: Now) -> dict[str, float]:
        return {}

    def own(self, now: Now) -> str | None:
        """The name under which the reader's site is valued."""
        return None

    def show(self, now: Now) -> None:
        state, result = now.state, now.result
        self.set_class(result is not None, "-finished")
        if not state or not result:
            self._result = None
            self.remove_class("-few")
            self.table.show_partial(self.partial(now), now.why_no_values)
        elif result is not self._result:
            self._result, found, own = result, result.assessment, self.own(now)
            self.set_class(bool(found.by_class) and len(state.members) <= _FEW_SITES, "-few")
            self.table.show_result(state, found, own)
            self._heat.show_parts(found, found.by_class)
            saved = [plain(f"Saved in {now.folder.results}", MUTED)] if now.folder else []
            self._scores.show([*_summary(state, result), *saved])
            rows = self.table.rows
            flagged = (at for at, row in enumerate(rows) if row.evidence and row.evidence.flags)
            mine = (at for at, row in enumerate(rows) if row.name == own)
            self.table.move_to(next(mine, next(flagged, 0) if len(rows) <= 8 else 0))
            self.on_table_moved()

    def on_table_moved(self) -> None:
        if self._result and (row := self.table.current):
            self._site.show(particulars(row, self._result.assessment), row.name)


def _summary(state: StudyState, result: Finished) -> Iterator[Paragraph]:
    assert state.last_average
    found = result.assessment
    yield from score_table(
        {"Federated model": state.last_average.scores, "Ensemble of heads": result.ensemble}
    )
    yield from (plain("! ", f"bold {WARN}") + plain(warning) for warning in found.warnings)
    yield ""
    yield (
        f"Shares divide the gain in {found.valuation.metric} from {found.baseline_score:.3f} "
        f"({found.baseline}) to {found.score:.3f}."
    )
    if flagged := [site.name for site in found.sites if site.flags]:
        yield f"Flagged: {listing(flagged, 12)}."
    for site, missed in state.absences().items():
        yield f"{site} was absent from: {listing(missed, 12)}."
