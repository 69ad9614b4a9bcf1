"""`safe codebook`."""

from pathlib import Path
from typing import Annotated

import typer

from safe_tui.cli import shell
from safe_tui.cli.shell import AllowOption, LabelOption, SetOption
from safe_tui.errors import InputError


def codebook(
    data: Annotated[
        Path,
        typer.Argument(metavar="DATA", help="A table, an image set or a REDCap data dictionary."),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The TOML file to write.")],
    label: LabelOption = None,
    settings: SetOption = None,
    allow: AllowOption = None,
) -> None:
    """Describe a study's data with no patient in it, for `safe-coordinator init --codebook`."""
    from safe_tui.data.codebooks import draft_codebook
    from safe_tui.findings import passed_lines, quote, require_no_doubt
    from safe_tui.report.outputs import OutputFile
    from safe_tui.study.codebook import START, is_edited
    from safe_tui.study.file import chosen_keys

    keys, allowed = chosen_keys(None, label, settings or ()), allow or ()
    if strangers := keys.keys() - {"data"}:
        raise InputError(
            f"--set names {quote(min(strangers))}, and a codebook has only the keys of `data`.",
            "Write data.KEY=VALUE, or leave that setting to `safe-coordinator init`.",
        )
    output = OutputFile("codebook", "--out", START, "[data]")

    def require_free() -> None:
        output.require_free(out)
        if out.is_file() and (content := out.read_bytes()) and is_edited(content):
            raise InputError(
                f"{out} was edited after it was drafted, and those edits would be lost.",
                "Name another file with --out, or move this one away.",
            )

    require_free()
    draft = draft_codebook(data, keys)
    shell.notice(*passed_lines(draft.findings, allowed))
    require_no_doubt(draft.findings, allowed, data.name)
    require_free()  # again, since reading images can take long
    output.write(out, draft.text)
    schema = draft.schema
    predicted = schema.describe_outcome(schema.label, len(schema.classes))
    (shell.say if out.is_file() else shell.notice)(  # a pipe gets the codebook alone
        f"Drafted {out}: {predicted}, from {schema.summary}.",
        "Read it and edit it if need be. Then send it to the coordinator, for "
        "`safe-coordinator init --codebook`.",
    )
