"""Table 1, as a view of a console."""

from textual.app import ComposeResult
from textual.containers import Vertical

from safe_tui.homes.table_1 import HEADINGS, Line, table_1_of, why_no_table_1
from safe_tui.ui.console import Snapshot
from safe_tui.ui.frame import View
from safe_tui.ui.prose import Panel, plain
from safe_tui.ui.table import Column, FittedTable, name_width


class TableOneView(View[Snapshot]):
    LABEL = "Table 1"
    SUMMARY = "The patients of all sites together"
    EXPLANATION = """Each site counted its own patients before training, and the coordinator added
    the counts up. A column of numbers shows its mean and standard deviation, and any other column
    the patients in each category.

    A small count is joined with others, so that subtraction does not give it back."""
    DEFAULT_CSS = "TableOneView > Panel.side { height: 6; }"

    def __init__(self) -> None:
        super().__init__()
        self._table, self._notes = FittedTable[Line]("Table 1"), Panel("Notes")
        self._is_shown = False

    def compose(self) -> ComposeResult:
        yield Vertical(self._table.add_class("first"), classes="main")
        yield self._notes.add_class("side")

    def show(self, now: Snapshot) -> None:
        if self._is_shown:  # the table never changes, and may be long
            return
        found = table_1_of(now.state) if now.state else None
        self._notes.display = found is not None
        if not found:
            why = why_no_table_1(now.state) if now.state else "The study has not started."
            self._table.show([], [], why)
            return
        lines, (what, figure, missing) = list(found.lines()), HEADINGS
        columns: list[Column[Line]] = [
            Column(what, 0, lambda x: plain(x.label, "" if x.level else "bold"), stretches=True),
            Column(
                figure, name_width([figure, *(x.text for x in lines)]), lambda x: x.text, "right"
            ),
            Column(missing, 16, lambda x: x.missing_text, "right"),
        ]
        self._table.show(columns, lines)
        self._notes.show(found.notes())
        self._is_shown = True
