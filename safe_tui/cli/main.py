"""The `safe` command."""

from safe_tui.cli import shell

commands = shell.command_group("Try a study, value a game, audit a bundle or apply a model.")


def main() -> None:
    shell.run(commands, "safe")
