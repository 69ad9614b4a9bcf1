"""`protect` and `unit`, which are the same on both sides."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from safe_tui.cli import shell

if TYPE_CHECKING:
    from safe_tui.homes.home import Home

NewPassphraseOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Read the new passphrase from this file.")
]
RemoveFlag = Annotated[bool, typer.Option("--remove", help="Keep the keys in the clear again.")]
UserOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Whom it runs as; by default, the home's owner.")
]


def add_commands(
    commands: typer.Typer, open_home: Callable[[Path, Path | None], "Home"], module: str
) -> None:
    """`module` is what `python -m` runs for this side."""

    @commands.command()
    def protect(
        home: shell.HomeArgument,
        new_passphrase_file: NewPassphraseOption = None,
        remove: RemoveFlag = False,
        passphrase_file: shell.PassphraseOption = None,
    ) -> None:
        """Put the home's keys under a passphrase, or change it."""
        _protect(open_home(home, passphrase_file), new_passphrase_file, remove=remove)

    @commands.command()
    def unit(
        home: shell.HomeArgument,
        user: UserOption = None,
        passphrase_file: shell.PassphraseOption = None,
    ) -> None:
        """Print a hardened systemd unit that runs this home."""
        from safe_tui.cli.systemd import print_unit

        print_unit(open_home(home, passphrase_file), module, user)


def _protect(home: "Home", new_passphrase_file: Path | None, *, remove: bool) -> None:
    from safe_tui.homes import passphrases

    home.manifest()
    with home.lock():
        keys = home.load_keys()
        if remove:
            home.save_keys(keys, None)
        elif new_passphrase_file:
            home.save_keys(keys, passphrases.from_file(new_passphrase_file))
        else:
            home.save_keys(keys, passphrases.ask_new())
    shell.say("The keys are in the clear." if remove else "The keys are under the passphrase.")
