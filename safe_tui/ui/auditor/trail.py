"""From a site's value to its signed head, the statement and its proof."""

from collections.abc import Iterator
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from safe_tui.ui.auditor.dossier import Dossier
from safe_tui.ui.dialogs import Notice
from safe_tui.ui.frame import View
from safe_tui.ui.ledger import fields
from safe_tui.ui.plain import GOOD, WARN, plain
from safe_tui.ui.prose import Panel, Paragraph
from safe_tui.ui.standings import Standing, Standings, particulars


class TrailView(View[Dossier]):
    LABEL = "Values"
    SUMMARY = "Follow a site's value to its head, statement and proof"
    EXPLANATION = """A value comes from the site's head. The head's digest is in a statement that
    the site signed. The statement is a leaf of the ledger's Merkle tree, whose root the
    coordinator signed. The trail shows these links, and checks each again."""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "follow", "Follow", tooltip="Open the trail of this site's value")
    ]

    def compose(self) -> ComposeResult:
        self._table, self._trail = Standings(), Panel("Trail")
        yield from (self._table.add_class("main"), self._trail.add_class("side"))

    def show(self, now: Dossier) -> None:
        self._dossier = now
        if now.state and now.result:
            self._table.show_result(now.state, now.result.assessment)
        else:
            self._table.show_partial({}, now.why_no_values)
        self.on_table_moved()

    def on_table_moved(self) -> None:
        self._trail.display = bool(self._table.rows)
        if row := self._table.current:
            self._trail.show(_trail(self._dossier, row), f"Trail of {row.name}")

    def action_follow(self) -> None:
        if row := self._table.current:
            self.app.push_screen(Notice(f"Trail of {row.name}", *_trail(self._dossier, row)))


def _trail(dossier: Dossier, row: Standing) -> Iterator[Paragraph]:
    state, result = dossier.state, dossier.result
    assert state and result
    yield _step(f"1  The value, in entry {state.size - 1}")
    yield from particulars(row, result.assessment)
    if row.value is None:
        return
    if dossier.report.values_checked:
        yield plain("✓ The audit recomputed it.", GOOD)
        if not dossier.report.game_checked:
            yield plain("! Without --test, nothing ties the game to the head below.", WARN)
    else:
        yield plain("! The audit did NOT confirm it. See the checks.", WARN)
    for site, head in state.valued.items():
        if state.study.valuation.player(site) == row.name:
            yield from ("", _step(f"2  The head of {site}"))
            yield from dossier.head(head.upload)
            yield from ("", _step(f"3  The statement, entry {head.index}"))
            yield from fields(head.upload)
            yield from dossier.signature(head.index)
            yield from ("", _step("4  The proof that the ledger holds it"))
            yield from dossier.inclusion(head.index)


def _step(title: str) -> Content:
    return plain(title, "bold $text-primary")
