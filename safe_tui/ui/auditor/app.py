"""The auditor's console."""

from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from textual.binding import BindingType
from textual.content import Content

from safe_tui.audit.report import Report
from safe_tui.ui.auditor.checks import ChecksView
from safe_tui.ui.auditor.dossier import Dossier, verdict
from safe_tui.ui.auditor.trail import TrailView
from safe_tui.ui.base import COMMON_KEYS, STYLES
from safe_tui.ui.frame import Frame, view_keys
from safe_tui.ui.ledger import LedgerView
from safe_tui.ui.plain import WARN, plain
from safe_tui.ui.prose import Paragraph


class _ProvenLedger(LedgerView[Dossier]):
    def show(self, now: Dossier) -> None:
        self._dossier = now
        super().show(now)

    def proof(self, place: int) -> Iterator[Paragraph]:
        yield from self._dossier.signature(place)
        yield ""
        yield from self._dossier.inclusion(place)


class AuditorApp(Frame[Dossier]):
    TITLE = "SaFE audit"
    CSS_PATH = [STYLES, "auditor.tcss"]  # noqa: RUF012 - Textual's own type
    BINDINGS: ClassVar[list[BindingType]] = [
        *view_keys(ChecksView, TrailView, _ProvenLedger),
        *COMMON_KEYS,
    ]

    def __init__(self, bundle: Path, report: Report) -> None:
        views = ChecksView(), TrailView(), _ProvenLedger()
        super().__init__(views, Dossier.read(bundle, report))

    async def on_mount(self) -> None:
        report, state = self.now.report, self.now.state
        alerts = report.caveats
        if report.failures and self.now.result and not report.values_checked:
            alerts = ["The values were NOT confirmed."]
        self.masthead.show(
            "audit",
            state.study.title if state else "",
            _badge(report),
            plain(report.conclusion),
            alerts=alerts,
        )
        await self.open(self.view)


def _badge(report: Report) -> Content:
    if report.verdict == "incomplete":
        return plain("! Incomplete", f"bold {WARN}")
    return verdict(report.ok, "History passed" if report.history_only else "Passed", "FAILED")
