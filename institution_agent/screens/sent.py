"""All that has left the machine, with its receipts."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.filesize import decimal
from textual import work
from textual.app import ComposeResult
from textual.content import Content

from institution_agent.home import AgentHome
from institution_agent.screens.snapshot import AgentSnapshot
from safe_tui.errors import SafeError
from safe_tui.text import counted
from safe_tui.ui.base import in_background
from safe_tui.ui.frame import View
from safe_tui.ui.prose import BAD, GOOD, MUTED, WARN, Panel, Paragraph, caption, clock, plain
from safe_tui.ui.table import Column, FittedTable

if TYPE_CHECKING:
    from institution_agent.commands.sent import Account, Sent

_REST_FACTOR = 10
"""An account replays the ledger, so the next waits this many times as long as the last took."""


class SentView(View[AgentSnapshot]):
    LABEL = "Sent"
    SUMMARY = "All that has left this machine, with receipts"
    EXPLANATION = """Each row is something that this site sent, from its own journal, set against
    the ledger. A receipt is the coordinator's signed proof that the ledger holds it; an auditor
    can check one offline.

    Cosignatures on the ledger also leave, and hold no data. `safe-agent sent HOME --show N` prints
    every number in an upload."""

    def __init__(self, home: AgentHome) -> None:
        super().__init__()
        self._home = home
        self._table: FittedTable[Sent] = FittedTable("Sent from this machine")
        self._detail = Panel("Item")
        self._faults: tuple[str, ...] = ()
        self._accounted: object = None
        self._rested = 0.0

    def compose(self) -> ComposeResult:
        self._table.show([], [], "Reading the journal")
        yield from (self._table.add_class("main", "first"), self._detail.add_class("side"))

    def show(self, now: AgentSnapshot) -> None:
        stage = len(now.history), now.progress and (now.progress.activity, now.progress.trouble)
        if stage != self._accounted and time.monotonic() >= self._rested:
            self._accounted, self._rested = stage, float("inf")
            self._account()

    def on_fitted_table_moved(self) -> None:
        faults = [plain(f"✗ {fault}", BAD) for fault in self._faults]
        if item := self._table.current:
            self._detail.show([*faults, *_particulars(item)], f"Item {item.number}: {item.what}")
        else:
            self._detail.show(faults)

    @work(group="account")
    async def _account(self) -> None:
        began = time.monotonic()
        try:
            given = await in_background(lambda: _read(self._home))
        except SafeError as error:
            self._faults = (str(error),)
        else:
            self._faults = given.discrepancies
            self._list(given)
        self.on_fitted_table_moved()
        self._rested = began + _REST_FACTOR * (time.monotonic() - began)

    def _list(self, given: "Account") -> None:
        columns: list[Column[Sent]] = [
            Column("Item", 4, lambda item: plain(str(item.number), MUTED), align="right"),
            Column("Time", 14, lambda item: plain(clock(item.time), MUTED)),
            Column("What", 11, lambda item: plain(item.what, "bold")),
            Column("Size", 9, lambda item: decimal(item.bytes), align="right"),
            Column("SHA-256", 16, lambda item: plain(item.digest[:16], MUTED), optional=True),
            Column("Receipt", 24, _receipt, stretches=True),
        ]
        self._table.show_log(columns, given.sent, "Nothing has left.")
        total = f"{counted(len(given.sent), 'item')}, {decimal(sum(i.bytes for i in given.sent))}"
        agree = "✓ journal and ledger agree" if given.reconciled else "✗ journal and ledger DIFFER"
        caption(self._table, footnote=f"{total}  {agree}")


def _read(home: AgentHome) -> "Account":
    from institution_agent.commands.sent import account

    return account(home)


def _receipt(item: "Sent") -> Content:
    if item.kind == "enrolment":
        return plain("public keys only", MUTED)
    return plain(f"✓ {item.detail}", GOOD) if item.receipt else plain(f"! {item.detail}", WARN)


def _particulars(item: "Sent") -> Iterator[Paragraph]:
    shapes = (f"{name} {'x'.join(map(str, shape))}" for name, shape in item.shapes.items())
    if item.shapes:
        yield "Holds", ", ".join(shapes)
    yield "SHA-256", item.digest
    yield ("Receipt", item.receipt) if item.receipt else ("Status", item.detail)
