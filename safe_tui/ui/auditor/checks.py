"""What the audit proved, what it takes on trust, and what failed."""

from collections.abc import Iterator

from textual.app import ComposeResult

from safe_tui.audit.report import Report
from safe_tui.ui.auditor.dossier import Dossier
from safe_tui.ui.frame import View
from safe_tui.ui.plain import BAD, GOOD, MUTED, WARN, plain
from safe_tui.ui.prose import Panel, Paragraph
from safe_tui.ui.snapshot import fingerprints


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


def _checks(report: Report) -> Iterator[Paragraph]:
    for heading, mark, style, items in (
        ("FAILED", "✗", BAD, report.failures),
        ("Proved", "✓", GOOD, report.proved),
        ("Only asserted", "~", WARN, report.asserted),
        ("Skipped", "-", MUTED, report.skipped),
    ):
        if items:
            yield from ("", plain(f"{heading} ({len(items)})", f"bold {style}"))
            yield from ((mark, item) for item in items)
