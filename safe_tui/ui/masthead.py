"""The top of every app: who this is, the steps, what is happening, and what needs attention."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.containers import VerticalGroup
from textual.content import Content
from textual.widget import Widget

from safe_tui.ui.plain import BAD, GOOD, MUTED, plain
from safe_tui.ui.prose import Prose

_MOST_ALERTS = 4


def steps(names: Sequence[str], now: int, *, failed: bool = False) -> Content:
    def step(at: int, name: str) -> Content:
        if at == now:
            return plain(f"✗ {name}", BAD) if failed else plain(f"● {name}", "bold $text-accent")
        return plain(f"✓ {name}", GOOD) if at < now else plain(f"○ {name}", MUTED)

    return Content("  ").join(step(*each) for each in enumerate(names))


class _Line(Widget):
    """Text at both ends. The left gives way."""

    _ends = Content(), Content()

    def show(self, left: Content, right: Content) -> None:
        if (left, right) != self._ends:
            self._ends = left, right
            self.refresh()

    def render(self) -> Content:
        left, right = self._ends
        room = max(self.size.width - right.cell_length - 2, 1)
        return left.truncate(room, ellipsis=True, pad=True) + "  " + right


class Masthead(VerticalGroup):
    def __init__(self) -> None:
        super().__init__()
        self._top, self._status, self._alerts = _Line(), _Line(), Prose(id="alerts")

    def compose(self) -> ComposeResult:
        yield from (self._top, self._status, self._alerts)

    def show(
        self,
        who: str,
        title: str,
        corner: Content,
        status: Content,
        remark: str = "",
        alerts: Sequence[str] = (),
    ) -> None:
        name = Content.assemble(plain("SaFE ", "bold $text-primary"), plain(who, "bold"))
        self._top.show(name + plain(f"  {title}", MUTED), corner)
        self._status.show(status, plain(remark, MUTED))
        self._alerts.show(plain(f"! {alert}", "bold") for alert in alerts[:_MOST_ALERTS])
