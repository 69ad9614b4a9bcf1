"""The frame of the guided path, from an invite to an approval."""

from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Footer

from safe_tui.ui.frame import Masthead, steps
from safe_tui.ui.prose import plain

Answer = TypeVar("Answer")
STEPS = "Invite", "Data", "Check", "Keys", "Study"


def prompt_keys(*keys: tuple[str, str]) -> Content:
    pairs = (plain(f" {key} ", "bold reverse $primary") + f" {what}" for key, what in keys)
    return Content("   ").join(pairs)


class GuidedScreen(Screen[Answer]):
    EXPLANATION: ClassVar[str]

    def __init__(self, step: str, site: str, request: str) -> None:
        super().__init__()
        self._step, self._site, self._request = STEPS.index(step), site, request
        self._masthead = Masthead()

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        self.alert()
        yield self._masthead
        with Vertical(id="page"):
            yield from self.body()
        yield Footer(compact=True)

    def alert(self, *alerts: str) -> None:
        corner, place = steps(STEPS, self._step), f"step {self._step + 1} of {len(STEPS)}"
        self._masthead.show(self._site, "", corner, plain(self._request), place, alerts)
