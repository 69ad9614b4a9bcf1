"""The coordinator's console."""

import time

from textual.app import ComposeResult
from textual.widgets import Footer, TabbedContent, TabPane

from coordinator.progress import CoordinatorProgress
from coordinator.screens.sites import SitesTable
from coordinator.screens.valuation import ValuationPanel
from safe_tui.federation.state import StudyState
from safe_tui.text import duration
from safe_tui.ui.console import THEME, Console
from safe_tui.ui.phase import PhaseBar
from safe_tui.ui.plots import RoundPlot
from safe_tui.ui.tables import LedgerTable
from safe_tui.ui.values import ValuesPanel


class CoordinatorApp(Console):
    TITLE = "SaFE coordinator"
    CSS_PATH = [THEME, "console.tcss"]  # noqa: RUF012 - Textual's own type

    def compose(self) -> ComposeResult:
        self.phase_bar, self.sites, self.plot = PhaseBar(), SitesTable(), RoundPlot()
        self.valuation, self.values = ValuationPanel(), ValuesPanel()
        self.plot.border_title = "Federated model on the test set, by round"
        yield self.phase_bar
        with TabbedContent():
            yield TabPane("Study", self.sites, self.plot, id="study")
            yield TabPane("Values", self.valuation, self.values, id="values")
            yield TabPane("Ledger", LedgerTable(), id="ledger")
        yield Footer()

    def show(self, changed: bool) -> None:
        state, progress = self.reader.state, CoordinatorProgress.of(self.reader.home)
        if not state:
            remark = "The study is a draft, until `safe-coordinator run` freezes it"
            self.phase_bar.show(self.title, None, remark, alarm=False)
            return
        stopped = not progress and not state.ending
        remark = "Not running" if stopped else ""
        if progress and state.awaited and (waited := time.time() - progress.waiting_since) > 2:
            remark = f"for {duration(waited)}"
        self.phase_bar.show(state.study.title, state, remark, alarm=stopped)
        self.sites.show_sites(state, progress)
        live = progress.valuation if progress and state.phase == "valuing" else None
        self.valuation.show(live)
        if live:
            self.values.show_partial(live.partial)
        if changed:
            self._plot(state)
            self.values.show(self.reader)

    def _plot(self, state: StudyState) -> None:
        averages = [each.averaged for each in state.rounds if each.averaged]
        accuracy = [(each.round, each.scores.accuracy) for each in averages]
        auroc = [(each.round, each.scores.auroc) for each in averages if each.scores.auroc]
        self.plot.show({"accuracy": accuracy, "AUROC": auroc}, state.study.training.rounds)
