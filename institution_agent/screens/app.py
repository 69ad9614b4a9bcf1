"""The agent's console."""

import threading
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Footer, Static, TabbedContent, TabPane

from institution_agent.home import AgentHome
from institution_agent.progress import AgentProgress
from institution_agent.screens.terms import TermsPanel
from institution_agent.screens.training import TrainingPanel
from institution_agent.terms import terms
from safe_tui.errors import SafeError
from safe_tui.text import printable
from safe_tui.trust.signing import key_fingerprint
from safe_tui.ui.confirm import Confirm
from safe_tui.ui.console import THEME, Console
from safe_tui.ui.phase import PhaseBar
from safe_tui.ui.plain import plain
from safe_tui.ui.tables import LedgerTable
from safe_tui.ui.values import ValuesPanel


class AgentApp(Console):
    TITLE = "SaFE agent"
    CSS_PATH = [THEME, "console.tcss"]  # noqa: RUF012 - Textual's own type
    BINDINGS: ClassVar[list[BindingType]] = [Binding("a", "approve", "Approve")]

    def __init__(self, home: AgentHome, closing: threading.Event | None = None) -> None:
        home.joined()
        super().__init__(home, closing)
        self._home = home
        self._site = home.identity().site
        self._asking = False

    def compose(self) -> ComposeResult:
        self.phase_bar, self.terms, self.values = PhaseBar(), TermsPanel(), ValuesPanel()
        self.training = TrainingPanel(id="training")
        request = "Nothing derived from data leaves until you approve. Read on, then press a."
        yield self.phase_bar
        with TabbedContent():
            asking = Static(plain(request, "bold"), id="approval")
            yield TabPane("Study", asking, self.training, self.terms, id="study")
            yield TabPane("Values", self.values, id="values")
            yield TabPane("Ledger", LedgerTable(), id="ledger")
        yield Footer()

    def show(self, changed: bool) -> None:
        state, progress = self.reader.state, AgentProgress.of(self._home)
        if not state:
            return
        member = state.members[self._site]
        over = bool(state.ending or member.left)
        asking = not over and (progress.needs_approval if progress else not member.rows)
        if asking != self._asking:
            self._asking = asking
            self.refresh_bindings()
        self.tabs.get_pane("study").set_class(asking, "-asking").set_class(not asking, "-approved")
        trouble = "" if over else (progress.trouble or "") if progress else "Not running"
        remark = trouble or (f"This site is {member.left}" if member.left else "")
        self.phase_bar.show(self._site, state, remark, alarm=bool(remark))
        self.training.show(progress, state.study.training.rounds)
        if changed:
            roster = [("Roster", state.roster_fingerprint)] if state.roster_fingerprint else []
            self.terms.show([*roster, *terms(state, self._home.manifest().address)])
            self.values.show(self.reader, own=self._site)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return self._asking if action == "approve" else True

    def action_approve(self) -> None:
        state = self.reader.state
        assert state
        question = Confirm(
            "Approve this study?",
            "Compare these with the coordinator first, by phone.",
            "",
            f"Key     {key_fingerprint(state.frozen.coordinator_key)}",
            f"Digest  {state.digest[:32]}",
            f"        {state.digest[32:]}",
            verb="Approve",
        )

        def answered(yes: bool | None) -> None:
            if yes:
                self._approve(state.digest)

        self.push_screen(question, answered)

    @work(thread=True, exclusive=True, group="consent")
    def _approve(self, digest: str) -> None:
        from institution_agent import consent

        try:
            self.notify(consent.approve(self._home, digest), markup=False)
        except (SafeError, OSError) as error:
            self.notify(printable(str(error)), severity="error", timeout=20, markup=False)
