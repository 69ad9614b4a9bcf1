"""The `safe` command."""

from safe_tui.cli import shell
from safe_tui.cli.demo.command import demo
from safe_tui.cli.predict import predict
from safe_tui.cli.value import value

commands = shell.command_group("Try a study, value a game, audit a bundle or apply a model.")
for command in (demo, value, predict):
    commands.command()(command)


def main() -> None:
    shell.run(commands, "safe")
