"""Tables that follow a study without losing the reader's place."""

from collections.abc import Sequence
from datetime import datetime

from rich.text import Text
from textual.coordinate import Coordinate
from textual.widgets import DataTable

from safe_tui.federation.reader import LedgerReader
from safe_tui.ui.plain import cell


class LiveTable(DataTable[Text]):
    DEFAULT_CLASSES = "panel"

    def __init__(self, title: str, *headings: str) -> None:
        super().__init__(cursor_type="row", cursor_foreground_priority="css")
        self.border_title = title
        self._headings = headings

    def on_mount(self) -> None:
        self.add_columns(*self._headings)

    def show(self, rows: Sequence[Sequence[Text]]) -> None:
        """Change only the cells that differ."""
        if len(rows) < self.row_count:
            self.clear()
        for at, row in enumerate(rows[: self.row_count]):
            for column, (old, new) in enumerate(zip(self.get_row_at(at), row, strict=True)):
                if (old, old.style) != (new, new.style):
                    self.update_cell_at(Coordinate(at, column), new, update_width=True)
        self.add_rows(rows[self.row_count :])


class LedgerTable(LiveTable):
    def __init__(self) -> None:
        super().__init__("Ledger", "Entry", "Time", "Signed statement")

    def follow(self, reader: LedgerReader) -> None:
        if len(reader.history) < self.row_count:
            self.clear()
        at_end, start = self.cursor_row >= self.row_count - 1, self.row_count
        for index, (statement, line) in enumerate(reader.history[start:], start):
            when = f"{datetime.fromtimestamp(statement.time):%m-%d %H:%M:%S}"
            self.add_row(cell(str(index), right=True), cell(when, "dim"), cell(line))
        if at_end and self.row_count > start:
            self.move_cursor(row=self.row_count - 1)
