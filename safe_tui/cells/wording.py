"""The pieces that messages about a table are made of."""

from collections.abc import Iterable

from safe_tui import text
from safe_tui.text import printable


def quote(cell: str) -> str:
    """A cell or a name, short and inert."""
    shown = printable(cell.strip())
    return f"'{shown}'" if len(shown) <= 40 else f"'{shown[:37]}...'"


def listing(items: Iterable[str], most: int = 8) -> str:
    return text.listing(map(printable, items), most)
