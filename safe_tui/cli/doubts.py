"""The `--allow` option of every command that can stop at a doubt."""

from typing import Annotated

import typer


def _known(options: list[str] | None) -> list[str]:
    if not options:
        return []
    from safe_tui.data.findings import parse_allowed

    return sorted(parse_allowed(options))


AllowOption = Annotated[
    list[str] | None,
    typer.Option(
        "--allow",
        metavar="NAME",
        callback=_known,
        help="Go on despite the doubt of this name. Repeatable.",
    ),
]
