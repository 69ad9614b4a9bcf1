"""The study, as the site is asked to approve it."""

from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Static

from safe_tui.ui.plain import plain


class TermsPanel(VerticalScroll):
    BORDER_TITLE = "The study"
    DEFAULT_CLASSES = "panel"

    _shown: list[tuple[str, str]] | None = None

    def show(self, terms: list[tuple[str, str]]) -> None:
        if terms != self._shown:
            self._shown = terms
            self.remove_children()
            self.mount_all(
                Horizontal(
                    Static(plain(heading), classes="heading"), Static(plain(text), classes="text")
                )
                for heading, text in terms
            )
