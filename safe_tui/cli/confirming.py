"""Asks before a command does what cannot be undone."""

import sys
from typing import Annotated

import typer

from safe_tui.cli import shell
from safe_tui.text import printable

YesFlag = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]


def confirm(consequence: str, question: str, *, yes: bool) -> None:
    """Only a person is asked. A script has said what it wants."""
    if yes or not (sys.stdin and sys.stdin.isatty()):
        return
    shell.notice(consequence)
    if not typer.confirm(printable(question), err=True):
        shell.notice("Nothing was changed.")
        raise typer.Exit(1)
