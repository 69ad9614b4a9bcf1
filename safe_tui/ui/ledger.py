"""The ledger, with search and filters."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Input

from safe_tui.ledger.statements import BySite, Closed, Contribution, Statement
from safe_tui.protocol.narration import is_routine
from safe_tui.ui.console import Now
from safe_tui.ui.dialogs import Notice
from safe_tui.ui.frame import View
from safe_tui.ui.prose import MUTED, WARN, Panel, Paragraph, caption, clock, plain
from safe_tui.ui.table import Column, FittedTable

History = Sequence[tuple[Statement, str]]
_MOST_FIELD_LENGTH = 400


def is_trouble(statement: Statement) -> bool:
    absences = isinstance(statement, Closed) and bool(statement.absent)
    return absences or statement.kind in ("withdrawal", "revoked", "failed")


_MEMBERSHIP = "invited", "enrolled", "approval", "roster", "withdrawal", "revoked"
_FILTERS: dict[str, Callable[[Statement], bool]] = {
    "all": lambda each: True,
    "milestones": lambda each: not is_routine(each),
    "membership": lambda each: each.kind in _MEMBERSHIP,
    "uploads": lambda each: isinstance(each, Contribution),
    "trouble": is_trouble,
}


def signer(statement: Statement) -> str:
    return statement.site if isinstance(statement, BySite) else "the coordinator"


def fields(statement: Statement) -> Iterator[Paragraph]:
    """What a statement says, key by key."""
    for key, item in statement.model_dump(mode="json").items():
        text = clock(item) if key == "time" else _spelt(item)
        yield key, text if len(text) < _MOST_FIELD_LENGTH else f"{text[:_MOST_FIELD_LENGTH]}…"


def _spelt(item: Any) -> str:
    if isinstance(item, dict):
        return "{" + ", ".join(f"{key}: {_spelt(each)}" for key, each in item.items()) + "}"
    return ", ".join(map(_spelt, item)) or "none" if isinstance(item, list) else str(item)


class Entries(FittedTable[int]):
    """A row is an entry's place in the ledger. The cursor follows new entries from the end."""

    def show_entries(self, history: History, places: Sequence[int], empty: str) -> None:
        def line(place: int) -> Content:
            statement, text = history[place]
            return plain(f"! {text}", WARN) if is_trouble(statement) else plain(text)

        columns: list[Column[int]] = [
            Column("Entry", 5, lambda place: plain(str(place), MUTED), align="right"),
            Column("Time", 14, lambda place: plain(clock(history[place][0].time), MUTED)),
            Column("Signed statement", 20, line, stretches=True),
        ]
        self.show_log(columns, places, empty)

    def show_milestones(self, history: History) -> None:
        places = [place for place, (each, _) in enumerate(history) if not is_routine(each)]
        self.show_entries(history, places, "Nothing has happened yet.")


class LedgerView(View[Now]):
    LABEL = "Ledger"
    SUMMARY = "Every signed statement, with search and filters"
    EXPLANATION = """The ledger holds the study's shared facts. Each is signed by the coordinator or
    by a site, and every site reads all of them.

    Search finds the entries that hold all of your words: a site's name, say, or a round. The
    filter `trouble` keeps absences, withdrawals, revocations and failure."""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "search", "Search", tooltip="Search the entries"),
        Binding("f", "filter", "Filter", tooltip=f"Step through: {', '.join(_FILTERS)}"),
        Binding("enter", "open", "Open", tooltip="Show the whole statement"),
        Binding("escape", "clear", "Clear", show=False, tooltip="End the search"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._search = Input(placeholder="Search: press /", compact=True)
        self._entries, self._detail = Entries("Ledger"), Panel("Statement")
        self._history: History = ()
        self._filter = "all"
        self._listed: tuple[int, str, str] | None = None

    def compose(self) -> ComposeResult:
        yield Vertical(self._entries.add_class("first"), self._search, classes="main")
        yield self._detail.add_class("side")

    def proof(self, place: int) -> Iterator[Paragraph]:
        yield from ()

    def show(self, now: Now) -> None:
        if now.history is not self._history:
            self._history, self._listed = now.history, None
        self._list()

    def action_search(self) -> None:
        self._search.focus()

    def action_filter(self) -> None:
        names = [*_FILTERS]
        self._filter = names[(names.index(self._filter) + 1) % len(names)]
        self._list()

    def action_clear(self) -> None:
        self._search.clear()
        self._entries.focus()

    def action_open(self) -> None:
        if (place := self._entries.current) is not None:
            self.app.push_screen(Notice(f"Entry {place}", *self._describe(place)))

    def on_input_changed(self) -> None:
        self._list()

    def on_input_submitted(self) -> None:
        self._entries.focus()

    def on_fitted_table_clicked(self) -> None:
        self.action_open()

    def on_fitted_table_moved(self) -> None:
        if (place := self._entries.current) is None:
            self._detail.show([], "Statement")
        else:
            self._detail.show(self._describe(place), f"Entry {place}")

    def _describe(self, place: int) -> Iterator[Paragraph]:
        statement, line = self._history[place]
        yield from (plain(line, "bold"), "", ("signed by", signer(statement)))
        yield from fields(statement)
        yield from self.proof(place)

    def _list(self) -> None:
        history, search = self._history, self._search.value.casefold()
        if self._listed == (len(history), self._filter, search):
            return
        self._listed = len(history), self._filter, search
        keeps, words = _FILTERS[self._filter], search.split()
        places = [
            place
            for place, (statement, line) in enumerate(history)
            if keeps(statement) and all(word in line.casefold() for word in words)
        ]
        empty = "No entry matches." if history else "The ledger begins when the study is frozen."
        self._entries.show_entries(history, places, empty)
        caption(self._entries, f"Ledger: {self._filter}", f"{len(places):,} of {len(history):,}")
        self.on_fitted_table_moved()
