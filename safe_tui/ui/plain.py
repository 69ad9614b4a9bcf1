"""Text for widgets. Textual would parse a bare `str` as markup, and pass its escapes through."""

from rich.text import Text
from textual.content import Content

from safe_tui.text import printable


def plain(text: str, style: str = "") -> Content:
    return Content.styled(printable(text), style) if style else Content(printable(text))


def cell(text: str, style: str = "", *, right: bool = False) -> Text:
    """For a DataTable, which takes Rich's text."""
    return Text(printable(text), style, justify="right" if right else None, no_wrap=True)
