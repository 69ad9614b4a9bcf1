"""What every SaFE app has: the themes, help, and its actions in the command palette."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from textual.app import App, SystemCommand
from textual.binding import ActiveBinding, Binding
from textual.screen import Screen

from safe_tui.errors import SafeError
from safe_tui.text import printable
from safe_tui.ui import themes
from safe_tui.ui.dialogs import Notice
from safe_tui.ui.plain import plain

STYLES = Path(__file__).with_name("styles.tcss")
COMMON_KEYS = (
    Binding("question_mark,f1", "help", "Help", tooltip="Explain this screen and its keys"),
    Binding("q", "quit", "Quit", tooltip="Close the screens"),
    Binding("t", "switch_theme", "Theme", show=False, tooltip="Switch between dark and light"),
)
"""Each app lists these after its own, because the footer keeps that order."""
Result = TypeVar("Result")


class BaseApp(App[Result]):
    """A binding's tooltip is its line in the help and in the palette."""

    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (140, "-wide")]  # noqa: RUF012 - Textual's own type

    def __init__(self) -> None:
        super().__init__()
        self.register_theme(themes.DARK)
        self.register_theme(themes.LIGHT)
        self.theme = themes.preferred().name
        self.animation_level = "none"

    def explanation(self) -> str:
        """What the screen shows now, in paragraphs."""
        raise NotImplementedError

    def report(self, news: str | SafeError) -> None:
        failed = isinstance(news, SafeError)
        self.notify(
            printable(str(news)),
            severity="error" if failed else "information",
            timeout=20 if failed else 8,
            markup=False,
        )

    def action_switch_theme(self) -> None:
        self.theme = (themes.LIGHT if self.current_theme.dark else themes.DARK).name

    def action_help(self) -> None:
        keys = [
            (self.get_key_display(each.binding), each.binding.tooltip)
            for each in _actions(self.screen)
        ]
        self.push_screen(
            Notice(
                "Help",
                *(" ".join(line.split()) for line in _spaced(self.explanation().split("\n\n"))),
                plain("Keys", "bold"),
                *keys,
                ("↑ ↓", "Move or scroll; so do Page Up, Page Down, Home and End"),
                ("tab", "Go to the next panel"),
                ("^p", "Find an action by its name"),
            )
        )

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for node, binding, _, _ in _actions(screen):
            run = partial(self.run_action, binding.action, node)
            yield SystemCommand(binding.description, binding.tooltip, run)


def _actions(screen: Screen[Any]) -> list[ActiveBinding]:
    """What can be done now, once each."""
    found: dict[str, ActiveBinding] = {}
    for each in screen.active_bindings.values():
        if (
            each.enabled and each.binding.tooltip and each.binding.key != "ctrl+q"
        ):  # which q stands for
            found.setdefault(each.binding.action, each)
    return list(found.values())


def _spaced(paragraphs: Iterable[str]) -> Iterator[str]:
    for each in paragraphs:
        yield from (each, "")
