"""`safe audit`."""

from pathlib import Path
from typing import Annotated

import typer

from safe_tui.cli import shell
from safe_tui.errors import InputError


def audit(
    bundle: Annotated[
        Path, typer.Argument(metavar="BUNDLE", help="The folder that `export` wrote.")
    ],
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The test set, to recompute the game.")
    ] = None,
    coordinator: Annotated[
        str | None, typer.Option(metavar="FINGERPRINT", help="Pin the coordinator's key.")
    ] = None,
    roster: Annotated[
        str | None, typer.Option(metavar="FINGERPRINT", help="Pin the study and the sites' keys.")
    ] = None,
    site: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=FINGERPRINT", help="Pin a site's key. Repeatable."),
    ] = None,
    checkpoint: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A site's checkpoint. Repeatable.")
    ] = None,
    receipt: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="A site's receipt, or a folder of them. Repeatable."),
    ] = None,
    as_json: shell.JsonFlag = False,
) -> None:
    """Check a bundle offline: who contributed what, and that the values are right."""
    from safe_tui.audit import auditing
    from safe_tui.audit.anchors import Anchors, parse_fingerprint
    from safe_tui.cli.value_progress import ProgressDisplay

    pins = [each.rpartition("=") for each in site or ()]
    if not all(name for name, _, _ in pins):
        raise InputError("--site needs the site's name.", "Write --site NAME=FINGERPRINT.")
    anchors = Anchors(
        coordinator=None if coordinator is None else parse_fingerprint(coordinator),
        roster=None if roster is None else parse_fingerprint(roster),
        sites=[(name.strip(), parse_fingerprint(pin)) for name, _, pin in pins],
        files=[*(checkpoint or ()), *(receipt or ())],
    )
    with ProgressDisplay() as display:
        report = auditing.audit(bundle, test, anchors, display.update)
    if as_json:
        shell.print_json(report.model_dump(mode="json"))
    else:
        shell.say(*report.lines())
    raise typer.Exit(0 if report.ok else 1)
