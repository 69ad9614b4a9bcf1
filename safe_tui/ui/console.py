"""The base of both consoles: it follows a home, and knows when it may close."""

import asyncio
import signal
import threading
from pathlib import Path
from typing import ClassVar

from textual.app import App
from textual.binding import Binding, BindingType
from textual.widgets import TabbedContent

from safe_tui.errors import SafeError
from safe_tui.federation.home import Home
from safe_tui.federation.reader import LedgerReader
from safe_tui.ui.confirm import Confirm
from safe_tui.ui.tables import LedgerTable

THEME = Path(__file__).with_name("theme.tcss")
_REFRESH_SECONDS = 0.25


class Console(App[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("1", "tab('study')", "Study"),
        Binding("2", "tab('values')", "Values"),
        Binding("3", "tab('ledger')", "Ledger"),
        Binding("q", "quit", "Quit"),
    ]
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (130, "-wide")]  # noqa: RUF012 - Textual's own type

    def __init__(self, home: Home, closing: threading.Event | None = None) -> None:
        """`closing` is given where a service runs in this process, and would stop with it."""
        super().__init__()
        self.reader = LedgerReader(home)
        self.fault: SafeError | None = None
        self._closing_event = closing
        self._phase: str | None = None

    def show(self, changed: bool) -> None:
        """Draw the home as it is now. `changed` says whether its ledger has grown."""
        raise NotImplementedError

    def run_or_raise(self) -> None:
        try:
            self.run()
        finally:
            self.reader.close()
        if self.fault:
            raise self.fault

    def on_mount(self) -> None:
        self.tabs = self.query_one(TabbedContent)
        if not self._closing_event and not self.is_headless:
            # The default action would leave the terminal in the alternate screen.
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self.exit)
        self.call_after_refresh(self._tick, first=True)
        self.set_interval(_REFRESH_SECONDS, self._tick)

    def action_tab(self, tab: str) -> None:
        self.tabs.active = tab
        focusable = (each for each in self.tabs.get_pane(tab).query("*") if each.can_focus)
        self.screen_stack[0].set_focus(next(focusable, None))

    async def action_quit(self) -> None:
        state = self.reader.state
        if not self._closing_event or (state and state.ending):
            self.exit()
        elif not isinstance(self.screen, Confirm):
            question = Confirm(
                "Stop the service?",
                "The study waits, and `run` carries on from here.",
                verb="Stop",
            )
            self.push_screen(question, lambda stop: self.exit() if stop else None)

    def _tick(self, first: bool = False) -> None:
        if self._closing_event and self._closing_event.is_set():
            self.exit()
        if not self.is_running or not self.tabs.is_attached:
            return
        try:
            self.show(self.reader.refresh() or first)
        except SafeError as error:
            self.fault = error
            self.exit()
            return
        if self.tabs.active == "ledger":
            self.tabs.query_one(LedgerTable).follow(self.reader)
        phase = self.reader.state.phase if self.reader.state else None
        if (
            phase != self._phase
            and phase in ("valuing", "finished")
            and self.tabs.active == "study"
        ):
            self.action_tab("values")
        self._phase = phase
