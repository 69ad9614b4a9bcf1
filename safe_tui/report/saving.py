"""Writes a report to the place that a user names."""

from pathlib import Path

from safe_tui.audit.report import AuditReport
from safe_tui.errors import InputError
from safe_tui.protocol.state import StudyState
from safe_tui.report.folder import ReportFolder
from safe_tui.report.outputs import is_stream
from safe_tui.report.page import REPORT_FILE, compose, render_page


def require_free(out: Path, bundle: Path) -> None:
    """Raise `InputError` unless the report of this bundle may go there."""
    REPORT_FILE.require_free(out)
    folder = _folder_of(out)
    for path in (out, folder.path) if folder else (out,):
        if path.resolve().is_relative_to(bundle.resolve()):
            raise InputError(
                f"{path} is inside the bundle, which would then fail its audit.",
                "Name another place with --out FILE.",
            )
    if folder:
        folder.require_free()


def save_report(out: Path, state: StudyState, audit: AuditReport) -> str:
    """Returns a sentence that says what was written."""
    paper, folder = compose(state, audit, by_coordinator=False), _folder_of(out)
    # A table or figure travels without the page, and so without its warning.
    files = paper.files() if folder and not audit.failures else {}
    if folder:
        folder.write(files)
    REPORT_FILE.write(out, render_page(paper, has_files=bool(files)))
    beside = f", and its tables and figures in {folder.path}" if folder and files else ""
    return f"Wrote {out}{beside}."


def _folder_of(out: Path) -> ReportFolder | None:
    """None for a pipe, and for /dev/stdout even where that leads to a file."""
    is_device = out.absolute().parts[1:2] in (("dev",), ("proc",)) and out.is_symlink()
    return None if is_device or is_stream(out) else ReportFolder(out)
