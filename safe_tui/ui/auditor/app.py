"""The auditor's console."""

from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content

from safe_tui.audit.report import AuditReport
from safe_tui.ui.auditor.dossier import Dossier, TrailView, verdict
from safe_tui.ui.base import COMMON_KEYS, STYLES
from safe_tui.ui.console import fingerprints
from safe_tui.ui.frame import Frame, View, view_keys
from safe_tui.ui.ledger import LedgerView
from safe_tui.ui.prose import BAD, GOOD, MUTED, WARN, Panel, Paragraph, plain


class ChecksView(View[Dossier]):
    LABEL = "Checks"
    SUMMARY = "What was proved, asserted, skipped or failed"
    EXPLANATION = """Proved (✓) follows from signatures, digests and recomputation. Only asserted
    (~) is someone's word, which no bundle can prove. Skipped (-) could be checked with more files
    or fingerprints.

    A coordinator could invent every site in a bundle. Get the fingerprints from the sites
    themselves, and pin them with --roster or --site."""

    def compose(self) -> ComposeResult:
        self._checks, self._keys = Panel("Checks"), Panel("Fingerprints in this bundle")
        yield from (self._checks.add_class("main"), self._keys.add_class("side"))

    def show(self, now: Dossier) -> None:
        self._checks.show(list(_checks(now.report))[1:])
        keys = [(site, " then ".join(own)) for site, own in now.report.site_fingerprints.items()]
        self._keys.show([*fingerprints(now.state), *keys] if now.state else ["None can be read."])


def _checks(report: AuditReport) -> Iterator[Paragraph]:
    for heading, mark, style, items in (
        ("FAILED", "✗", BAD, report.failures),
        ("Proved", "✓", GOOD, report.proved),
        ("Only asserted", "~", WARN, report.asserted),
        ("Skipped", "-", MUTED, report.skipped),
    ):
        if items:
            yield from ("", plain(f"{heading} ({len(items)})", f"bold {style}"))
            yield from ((mark, item) for item in items)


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

    def __init__(self, bundle: Path, report: AuditReport) -> None:
        views = ChecksView(), TrailView(), _ProvenLedger()
        super().__init__(views, Dossier.read(bundle, report))

    async def on_mount(self) -> None:
        report, state = self.now.report, self.now.state
        alerts = report.caveats
        if (
            report.failures
            and self.now.result
            and self.now.result.assessment
            and not report.values_checked
        ):
            alerts = ["The values were NOT confirmed."]
        self.masthead.show(
            "audit",
            state.study.title if state else "",
            _badge(report),
            plain(report.conclusion),
            alerts=alerts,
        )
        await self.open(self.view)


def _badge(report: AuditReport) -> Content:
    if report.verdict == "incomplete":
        return plain("! Incomplete", f"bold {WARN}")
    return verdict(report.ok, "History passed" if report.history_only else "Passed", "FAILED")
