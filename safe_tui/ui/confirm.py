"""A question that is answered yes or no."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.widgets import Button, Static

from safe_tui.ui.plain import plain


class Confirm(ModalScreen[bool]):
    AUTO_FOCUS = "#no"
    BINDINGS: ClassVar[list[BindingType]] = [
        ("y", "dismiss(True)", "Yes"),
        ("n,escape", "dismiss(False)", "No"),
        ("left,right", "app.focus_next"),
    ]

    def __init__(self, question: str, *details: str, verb: str) -> None:
        super().__init__()
        self._question, self._details, self._verb = question, details, verb

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Static(plain(self._question, "bold"))
            yield from (Static(plain(detail)) for detail in self._details)
            with Horizontal():
                yield Button(plain("Cancel (n)"), id="no")
                yield Button(plain(f"{self._verb} (y)"), "warning", id="yes")

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.id == "yes")
