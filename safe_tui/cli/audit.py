"""`safe audit`, and `safe report`, which writes an audit up."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from safe_tui.cli import shell
from safe_tui.errors import InputError, SafeError

if TYPE_CHECKING:
    from safe_tui.audit.report import AuditReport

BundleArgument = Annotated[
    Path, typer.Argument(metavar="BUNDLE", help="The folder that `export` wrote.")
]
TestOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The test set, to recompute the game.")
]
CoordinatorOption = Annotated[
    str | None, typer.Option(metavar="FINGERPRINT", help="Pin the coordinator's key.")
]
RosterOption = Annotated[
    str | None, typer.Option(metavar="FINGERPRINT", help="Pin the study and the sites' keys.")
]
SiteOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=FINGERPRINT", help="Pin a site's key. Repeatable."),
]
CheckpointOption = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="A site's checkpoint. Repeatable.")
]
ReceiptOption = Annotated[
    list[Path] | None,
    typer.Option(metavar="PATH", help="A site's receipt, or a folder of them. Repeatable."),
]
ReplayOption = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="What `safe-agent replay --sign` wrote. Repeatable."),
]
HistoryOnlyFlag = Annotated[
    bool, typer.Option("--history-only", help="Check the history, and leave the values unchecked.")
]


def audit(
    bundle: BundleArgument,
    test: TestOption = None,
    coordinator: CoordinatorOption = None,
    roster: RosterOption = None,
    site: SiteOption = None,
    checkpoint: CheckpointOption = None,
    receipt: ReceiptOption = None,
    replay: ReplayOption = None,
    history_only: HistoryOnlyFlag = False,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Check that this model, or export, is the study's."),
    ] = None,
    as_json: shell.JsonFlag = False,
    browse: Annotated[
        bool, typer.Option("--browse", help="Then show the checks, values and proofs on screens.")
    ] = False,
) -> None:
    """Check a bundle offline: who contributed what, and that the values are right.

    Exits 0 if the audit passed, 1 if it failed, and 3 if the values could not be checked.
    """
    if browse:
        from safe_tui.cli import serving

        if as_json or not serving.has_terminal():
            raise InputError("--browse needs a terminal, and no --json.", "Leave it out.")
        serving.require_terminal()
    report = run_audit(
        bundle, test, coordinator, roster, site, checkpoint, receipt, replay, history_only, model
    )
    if browse:
        from safe_tui.ui.auditor.app import AuditorApp

        AuditorApp(bundle, report).run()
    if as_json:
        shell.print_json(report.model_dump(mode="json"))
    else:
        shell.say(*report.lines())
    raise typer.Exit(report.exit_code)


def run_audit(
    bundle: Path,
    test: Path | None,
    coordinator: str | None,
    roster: str | None,
    sites: list[str] | None,
    checkpoints: list[Path] | None,
    receipts: list[Path] | None,
    replays: list[Path] | None,
    history_only: bool,
    model: Path | None = None,
) -> "AuditReport":
    from safe_tui.audit import auditing
    from safe_tui.audit.anchors import Anchors
    from safe_tui.cli.progress import ProgressDisplay
    from safe_tui.trust.signing import parse_fingerprint

    pins = [each.rpartition("=") for each in sites or ()]
    if not all(name for name, _, _ in pins):
        raise InputError("--site needs the site's name.", "Write --site NAME=FINGERPRINT.")
    anchors = Anchors(
        coordinator=None if coordinator is None else parse_fingerprint(coordinator),
        roster=None if roster is None else parse_fingerprint(roster),
        sites=[(name.strip(), parse_fingerprint(pin)) for name, _, pin in pins],
        files=[*(checkpoints or ()), *(receipts or ())],
    )
    with ProgressDisplay(resumes=False) as display:
        return auditing.audit(
            bundle,
            test,
            anchors,
            display.update,
            history_only=history_only,
            replays=replays or (),
            model=model,
        )


def report(
    bundle: BundleArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it.")] = Path(
        "report.html"
    ),
    test: TestOption = None,
    coordinator: CoordinatorOption = None,
    roster: RosterOption = None,
    site: SiteOption = None,
    checkpoint: CheckpointOption = None,
    receipt: ReceiptOption = None,
    replay: ReplayOption = None,
    history_only: HistoryOnlyFlag = False,
) -> None:
    """Audit a bundle, and write it up as a page, with CSVs and SVGs. Exits as `audit` does."""
    from safe_tui.audit.bundle import open_bundle
    from safe_tui.audit.history import check_history
    from safe_tui.audit.report import AuditReport
    from safe_tui.report import saving

    saving.require_free(out, bundle)
    checked = run_audit(
        bundle, test, coordinator, roster, site, checkpoint, receipt, replay, history_only
    )
    opened = open_bundle(bundle, AuditReport())
    history = check_history(opened, AuditReport()) if opened else None
    shell.notice(*checked.failures)
    if not history:
        raise SafeError(
            "The bundle's ledger cannot be trusted, so no report was written.",
            "Ask the coordinator to export it again.",
        )
    shell.say(saving.save_report(out, history.state, checked), *checked.caveats, checked.conclusion)
    if checked.verdict == "incomplete":
        shell.notice("Its appendix says what is missing. --history-only asks for no values.")
    raise typer.Exit(checked.exit_code)
