"""The `safe` command."""

from safe_tui.cli import shell
from safe_tui.cli.audit import audit, report
from safe_tui.cli.codebook import codebook
from safe_tui.cli.demo import demo
from safe_tui.cli.export import export
from safe_tui.cli.predict import predict
from safe_tui.cli.simulate import simulate
from safe_tui.cli.value import value

commands = shell.command_group(
    "Try or simulate a study, draft its codebook, value a game, audit a bundle, report on it "
    "or apply or export a model."
)
commands.command()(demo)
commands.command()(simulate)
commands.command()(codebook)
commands.command()(value)
commands.command()(audit)
commands.command()(report)
commands.command()(predict)
commands.command()(export)


def main() -> None:
    shell.run(commands, "safe")
