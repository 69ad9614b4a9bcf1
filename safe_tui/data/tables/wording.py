"""The pieces that messages about a table are made of."""

from collections.abc import Iterable

from safe_tui.text import printable


def quote(cell: str) -> str:
    """A cell or a name, short and inert."""
    text = printable(cell.strip())
    return f"'{text}'" if len(text) <= 40 else f"'{text[:37]}...'"


def listing(items: Iterable[str], most: int = 8) -> str:
    every = [printable(item) for item in items]
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
