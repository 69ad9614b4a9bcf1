"""`safe report`."""

from pathlib import Path
from typing import Annotated

import typer

from safe_tui.cli import audit, shell
from safe_tui.errors import InputError, SafeError


def report(
    bundle: audit.BundleArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it.")] = Path(
        "report.html"
    ),
    test: audit.TestOption = None,
    coordinator: audit.CoordinatorOption = None,
    roster: audit.RosterOption = None,
    site: audit.SiteOption = None,
    checkpoint: audit.CheckpointOption = None,
    receipt: audit.ReceiptOption = None,
) -> None:
    """Audit a bundle, and write the study up as one HTML file."""
    from safe_tui.audit.bundle import open_bundle
    from safe_tui.audit.history import check_history
    from safe_tui.audit.report import Report
    from safe_tui.report import render_report

    if out.resolve().is_relative_to(bundle.resolve()):
        raise InputError(
            f"{out} is inside the bundle, which would then fail its audit.",
            "Name another place with --out FILE.",
        )
    if out.is_dir() or not out.parent.is_dir():
        raise InputError(f"{out} is a folder, or in none that exists.", "Name a file with --out.")
    checked = audit.run_audit(bundle, test, coordinator, roster, site, checkpoint, receipt)
    opened = open_bundle(bundle, Report())
    history = check_history(opened, Report()) if opened else None
    shell.notice(*checked.failures)
    if not history:
        raise SafeError(
            "The bundle's ledger cannot be trusted, so no report was written.",
            "Ask the coordinator to export it again.",
        )
    out.write_text(render_report(history.state, checked, by_coordinator=False), "utf-8")
    shell.say(f"Wrote {out}. {[*checked.lines()][-1]}")
    raise typer.Exit(0 if checked.ok else 1)
