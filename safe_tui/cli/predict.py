"""`safe predict`."""

from pathlib import Path
from typing import Annotated

import typer

from safe_tui.cli import shell
from safe_tui.cli.shell import AllowOption
from safe_tui.errors import InputError, PeerError
from safe_tui.text import spreadsheet_cell


def predict(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A study's model.safetensors, or its home.")
    ],
    data: Annotated[
        Path,
        typer.Argument(metavar="DATA", help="A table, an image set or one image, without labels."),
    ],
    mapping: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Maps the data's names and codes to the study's. Default: that of MODEL's home.",
        ),
    ] = None,
    allow: AllowOption = None,
) -> None:
    """Apply a finished model. Prints CSV: each line or file, its class and the probabilities."""
    from safe_tui.data import load_inputs
    from safe_tui.data.mapping.entries import NO_MAPPING
    from safe_tui.data.mapping.file import read_mapping
    from safe_tui.findings import passed_lines, require_no_doubt
    from safe_tui.homes.model_file import find_model, first_model_of, mapping_beside, read_model
    from safe_tui.outcomes import outcome_of

    file, allowed = find_model(model), allow or ()
    study, weights = read_model(file)
    mapping = mapping or mapping_beside(file)
    own = read_mapping(mapping, study.data) if mapping else NO_MAPPING
    rows, first = load_inputs(data, study.data, own), first_model_of(file)

    from safe_tui.learning import scoring
    from safe_tui.learning.networks import choose_device

    try:
        findings = [*own.findings(), *rows.findings]
        findings += scoring.prepare_blanks(study, weights, first, rows.inputs)
        findings += [] if first else rows.findings_for_older_model()
        shell.notice(*passed_lines(findings, allowed))
        require_no_doubt(findings, allowed, data.name)
        predicted = scoring.predict(study, weights, rows.inputs, choose_device("auto"))
    except PeerError:
        raise InputError(f"{model} is damaged.", "Use a fresh copy of the model.") from None
    outcome = outcome_of(study.data)
    shell.print_csv([[rows.place_kind, *outcome.headings()]])
    shell.print_csv(
        [spreadsheet_cell(cell) for cell in (str(place), *outcome.cells(row))]
        for place, row in zip(rows.places, predicted, strict=True)
    )
