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
    history_only: audit.HistoryOnlyFlag = False,
) -> None:
    """Audit a bundle, and write the study up as one HTML file. Exits as `audit` does."""
    from safe_tui.audit.bundle import open_bundle
    from safe_tui.audit.history import check_history
    from safe_tui.audit.report import AuditReport
    from safe_tui.report import REPORT_FILE, render_report

    REPORT_FILE.require_free(out)
    if out.resolve().is_relative_to(bundle.resolve()):
        raise InputError(
            f"{out} is inside the bundle, which would then fail its audit.",
            "Name another place with --out FILE.",
        )
    checked = audit.run_audit(
        bundle, test, coordinator, roster, site, checkpoint, receipt, history_only
    )
    opened = open_bundle(bundle, AuditReport())
    history = check_history(opened, AuditReport()) if opened else None
    shell.notice(*checked.failures)
    if not history:
        raise SafeError(
            "The bundle's ledger cannot be trusted, so no report was written.",
            "Ask the coordinator to export it again.",
        )
    REPORT_FILE.write(out, render_report(history.state, checked, by_coordinator=False))
    shell.say(f"Wrote {out}.", *checked.caveats, checked.conclusion)
    if checked.verdict == "incomplete":
        shell.notice("Its section Audit says what is missing. --history-only asks for no values.")
    raise typer.Exit(checked.exit_code)
