"""The two themes. Whatever a colour says, a word or a mark says too."""

import os

from textual.theme import Theme

DARK = Theme(
    name="safe-dark",
    primary="#4fb3e8",
    secondary="#6b7f93",
    accent="#f2b85b",
    success="#5ccb8f",
    warning="#f2b85b",
    error="#f4796f",
    foreground="#dfe6ee",
    background="#10161d",
    surface="#18212b",
    panel="#202c39",
    variables={"text-muted": "#94a4b5", "footer-key-foreground": "#4fb3e8"},
)
LIGHT = Theme(
    name="safe-light",
    dark=False,
    primary="#1a76b4",
    secondary="#7d8c9b",
    accent="#b86e00",
    success="#1f8a50",
    warning="#b86e00",
    error="#c9352b",
    foreground="#17212b",
    background="#fcfdfe",
    surface="#f0f4f8",
    panel="#e1e8ef",
    variables={"text-muted": "#526272", "footer-key-foreground": "#12598a"},
)


def preferred() -> Theme:
    """By `SAFE_THEME`, or else by the background that some terminals announce."""
    announced = "light" if os.environ.get("COLORFGBG", "").endswith((";7", ";15")) else "dark"
    return LIGHT if os.environ.get("SAFE_THEME", announced) == "light" else DARK
