"""Bars, which are drawn once their width is known."""

from dataclasses import dataclass

from textual.content import Content

from safe_tui.ui.plain import MUTED, plain


@dataclass(frozen=True)
class Bar:
    """A figure on a scale that includes 0. A whisker runs on to the far end of its interval."""

    value: float
    low: float
    high: float
    margin: float = 0
    style: str = "$primary"
    block: str = "▆"

    def draw(self, width: int) -> Content:
        scale = width / (self.high - self.low or 1)
        zero, size = round(-self.low * scale), abs(self.value)
        length = round(size * scale)
        reach = round((size + self.margin) * scale) - length
        line = "─" * (reach - 1)
        if self.value < 0:
            bar = plain(f"├{line}" if reach else "", MUTED) + plain("▒" * length, "$error")
            return bar.right(zero)
        bar = plain(self.block * length, self.style) + plain(f"{line}┤" if reach else "", MUTED)
        return bar.pad_left(zero)


@dataclass(frozen=True)
class Meter:
    """How much of a job is done."""

    done: int
    total: int

    def draw(self, width: int) -> Content:
        part, room = min(self.done / (self.total or 1), 1), max(width - 5, 1)
        full = int(part * room)
        return Content.assemble(
            plain("━" * full, "$primary"),
            plain("┄" * (room - full), "$secondary"),
            plain(f"{int(part * 100):>4}%", "bold"),
        )
