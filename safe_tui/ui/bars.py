"""Each site's value as a bar."""

from collections.abc import Mapping

from rich.cells import cell_len, set_cell_size
from textual.content import Content
from textual.reactive import reactive
from textual.widget import Widget

from safe_tui.text import printable
from safe_tui.ui.plain import plain

_EIGHTHS = " ▏▎▍▌▋▊▉"


class ValueBars(Widget):
    values: reactive[Mapping[str, float]] = reactive({}, layout=True)
    remarks: reactive[Mapping[str, str]] = reactive({})
    unvalued: reactive[Mapping[str, str]] = reactive({}, layout=True)
    """Why each of these sites has no value."""
    own: reactive[str | None] = reactive(None)

    def get_content_height(self, *_: object) -> int:
        return len(self.values) + len(self.unvalued)

    def render(self) -> Content:
        names = {site: printable(site) for site in (*self.values, *self.unvalued)}
        name_width = min(max(map(cell_len, names.values()), default=0), self.size.width // 3)
        remark_width = max(map(len, self.remarks.values()), default=0)
        room = max(self.size.width - name_width - remark_width - 15, 1)
        low, high = min([0, *self.values.values()]), max([0, *self.values.values()])
        scale = room / (high - low or 1)
        zero = round(-low * scale)

        def label(site: str) -> Content:
            mark = "▸" if site == self.own else " "
            name = set_cell_size(names[site], name_width)
            return plain(f"{mark}{name} ", "bold" if site == self.own else "")

        lines = []
        for site, value in sorted(self.values.items(), key=lambda each: -each[1]):
            if value < 0:
                bar = plain(("▒" * round(-value * scale)).rjust(zero), "$error")
            else:
                whole, part = divmod(round(value * scale * 8), 8)
                blocks = " " * zero + "█" * whole + _EIGHTHS[part]
                bar = plain(blocks, "$accent" if site == self.own else "$primary")
            remark = plain(self.remarks.get(site, "").ljust(remark_width), "$text-muted")
            lines.append(Content.assemble(label(site), f"{value:+8.4f} ", remark, " ", bar))
        lines += (
            Content.assemble(label(site), plain(f" not valued: {why}", "$text-muted"))
            for site, why in self.unvalued.items()
        )
        return Content("\n").join(lines)
