"""Text for widgets. Textual would parse a bare `str` as markup, and pass its escapes through."""

from datetime import datetime

from textual.content import Content

from safe_tui.text import printable

GOOD = "$text-success"
BAD = "bold $text-error"
WARN = "$text-warning"
BUSY = "$text-primary"
MUTED = "$text-muted"


def plain(text: str, style: str = "") -> Content:
    return Content.styled(printable(text), style) if style else Content(printable(text))


def clock(time: float) -> str:
    return f"{datetime.fromtimestamp(time):%m-%d %H:%M:%S}"
