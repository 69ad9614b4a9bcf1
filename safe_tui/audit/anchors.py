"""Trust from outside the bundle. Without any, a coordinator could have made up every site."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from safe_tui.audit.history import History
from safe_tui.audit.report import AuditError, AuditReport
from safe_tui.decoding import decode
from safe_tui.errors import InputError
from safe_tui.ledger.checkpoints import RECEIPT_HEADER, Receipt
from safe_tui.text import listing
from safe_tui.trust.signing import key_fingerprint

_MOST_BYTES = 128 * 1024


@dataclass(frozen=True)
class Anchors:
    """What the auditor learnt from people, and the files that sites handed over."""

    coordinator: str | None = None
    roster: str | None = None
    sites: Sequence[tuple[str, str]] = ()
    """Pairs of a site's name and a fingerprint."""
    files: Sequence[Path] = ()
    """Checkpoints, receipts, and folders of them."""


def check_anchors(history: History, anchors: Anchors, report: AuditReport) -> None:
    before = len(report.failures)
    _check_pins(history, anchors, report)
    witnessed = _check_files(history, anchors.files, report)
    given = anchors.coordinator or anchors.roster or anchors.sites or witnessed
    pinned = {site for site, _ in anchors.sites}
    report.asserted += (
        f"That {site} itself changed its key, and not the coordinator. Pin it with --site."
        for site, keys in report.site_fingerprints.items()
        if len(keys) > 1 and site not in pinned
    )
    report.anchored = bool(given) and len(report.failures) == before
    if not given:
        report.skipped.append(
            "Nothing from outside vouches for it, so the bundle is only consistent with itself. "
            "Add --coordinator, --roster, --site, --checkpoint or --receipt."
        )
        return
    if not anchors.roster and (others := [s for s in report.site_fingerprints if s not in pinned]):
        report.skipped.append(f"No fingerprint was given for {listing(others)}.")
    if witnessed < history.tree.size:
        report.skipped.append(
            f"No checkpoint or receipt from a site covers the entries from {witnessed:,} on."
        )


def _check_pins(history: History, anchors: Anchors, report: AuditReport) -> None:
    state = history.state
    for what, pin, found in (
        ("coordinator's key", anchors.coordinator, key_fingerprint(state.frozen.coordinator_key)),
        ("roster", anchors.roster, state.roster_fingerprint),
    ):
        if pin == found:
            report.proved += [f"The {what} is the one that was pinned."] if pin else []
        elif pin:
            report.failures.append(f"ledger.jsonl: The {what} is {found}, not the pinned {pin}.")
    for site in dict(anchors.sites):
        pins = [pin for name, pin in anchors.sites if name == site]
        claim = f"All that {site} signed is under the key that was pinned."
        with report.proving(claim), report.about(f"ledger.jsonl ({site})"):
            if site not in report.site_fingerprints:
                raise AuditError(f"{site} was pinned, and never enrolled in this ledger.")
            if strange := [key for key in report.site_fingerprints[site] if key not in pins]:
                raise AuditError(
                    f"{site} is enrolled with the key {strange[0]}, which is not pinned."
                )


def _check_files(history: History, paths: Sequence[Path], report: AuditReport) -> int:
    """Returns how many entries the files vouch for."""
    state, witnessed, count = history.state, 0, 0
    for path, text in _texts(paths):
        with report.about(str(path)):
            if text.startswith(RECEIPT_HEADER):
                key = state.frozen.coordinator_key
                checkpoint = Receipt.verify(text, state.origin, key).checkpoint
            else:
                checkpoint = history.checkpoint(text)
            # A receipt proves its entry under its checkpoint, so this shows that it is still there.
            history.require_part(checkpoint)
            if not text.startswith(RECEIPT_HEADER) and not history.cosigners(checkpoint):
                report.skipped.append(f"{path} counts for nothing: no site has cosigned it.")
                continue
            witnessed, count = max(witnessed, checkpoint.size), count + 1
    if count:
        report.proved.append(
            f"Entries 0 to {witnessed - 1:,} agree with the checkpoints and receipts "
            f"that were brought ({count:,})."
        )
    return witnessed


def _texts(paths: Sequence[Path]) -> Iterator[tuple[Path, str]]:
    for path in paths:
        files = [path]
        if path.is_dir():
            files = sorted([*path.glob("*.tlog-proof"), *path.glob("*checkpoint")])
        if not files:
            raise InputError(f"{path} holds no receipt or checkpoint.", "Name a site's own files.")
        for file in files:
            if file.stat().st_size > _MOST_BYTES:
                raise InputError(f"{file} is no receipt or checkpoint.", "Name a site's own files.")
            # Mail and editors add a byte-order mark and CRLF, which neither format can hold.
            yield file, decode(file.read_bytes(), file).replace("\r\n", "\n")
