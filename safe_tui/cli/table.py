"""Tables of figures, on standard output."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from safe_tui.cli.encoding import as_printed
from safe_tui.text import printable

_NAME_CELLS = 28
_OTHER_CELLS = 60


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """After an empty line. The first column names the rows; one with no heading holds bars."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for at, heading in enumerate(headings):
        table.add_column(
            _cell(heading),
            justify="right" if at and heading else "left",
            max_width=_OTHER_CELLS if at else _NAME_CELLS,
            overflow="fold",
        )
    for row in rows:
        table.add_row(*map(_cell, row))
    # A narrow console would cut figures short, so a wide table is left for the terminal to wrap.
    Console(width=1_000, soft_wrap=True).print("", table)


def _cell(text: str) -> Text:
    return Text(as_printed(printable(text)))
