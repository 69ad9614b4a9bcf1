"""Checks a bundle's ledger: every signature, every rule, the tree and the cosignatures."""

from dataclasses import dataclass, field

from safe_tui.audit import layout
from safe_tui.audit.bundle import Bundle
from safe_tui.audit.report import AuditError, AuditReport
from safe_tui.errors import NewerFormatError, SafeError
from safe_tui.ledger.checkpoints import Checkpoint
from safe_tui.ledger.merkle import Tree
from safe_tui.ledger.statements import Approval, Contribution
from safe_tui.protocol import replay
from safe_tui.protocol.state import StudyState
from safe_tui.text import listing


@dataclass(frozen=True)
class History:
    state: StudyState
    tree: Tree
    from_rows: dict[str, dict[int, Approval | Contribution]] = field(default_factory=dict)
    """What each site signed from its rows, by entry."""

    def checkpoint(self, text: str) -> Checkpoint:
        return Checkpoint.verify(text, self.state.origin, self.state.frozen.coordinator_key)

    def require_part(self, checkpoint: Checkpoint) -> None:
        if checkpoint.size > self.tree.size:
            raise AuditError(
                f"The coordinator signed a ledger of {checkpoint.size} entries, and the bundle's "
                f"has {self.tree.size}: the history was cut short or rewritten."
            )
        if not checkpoint.is_part_of(self.tree):
            raise AuditError(
                f"The coordinator signed other entries 0 to {checkpoint.size - 1} than the "
                "bundle has: it has told two histories."
            )

    def cosigners(self, checkpoint: Checkpoint) -> list[str]:
        return [
            site
            for site, member in self.state.members.items()
            if any(checkpoint.is_cosigned_by(site, key) for key in member.keys)
        ]


def check_history(bundle: Bundle, report: AuditReport) -> History | None:
    """None where the ledger cannot be replayed to its end."""
    history = _replay(bundle, report)
    if not history:
        return None
    state = history.state
    report.proved.append(
        f"Each of the {state.size:,} entries is signed by the key that the ledger gives its author."
    )
    report.proved.append("The history obeys the rules: order, roster, quorum, one upload a round.")
    with report.about(layout.MANIFEST):
        if (bundle.signer, bundle.manifest.study) != (state.frozen.coordinator_key, state.digest):
            raise AuditError("It is not signed by this study's coordinator, for this study.")
    whole = (
        "The coordinator's checkpoint covers exactly this ledger, which runs to the study's end."
    )
    with report.proving(whole):
        with report.about(f"{layout.LEDGER}, entry {state.size - 1}"):
            if not state.ending:
                raise AuditError("Rule 'order': the ledger does not end in finished or failed.")
        with report.about(layout.CHECKPOINT):
            checkpoint = history.checkpoint(bundle.read_text(layout.CHECKPOINT))
            history.require_part(checkpoint)
            if checkpoint.size < state.size:
                raise AuditError(f"It does not cover the entries from {checkpoint.size} on.")
    _check_cosignatures(bundle, history, report)
    return history


def _replay(bundle: Bundle, report: AuditReport) -> History | None:
    state, tree, entry = None, Tree(), b""
    from_rows: dict[str, dict[int, Approval | Contribution]] = {}
    try:
        for entry in bundle.ledger_entries():
            state, statement = replay.advance(state, entry)
            if isinstance(statement, Approval | Contribution):
                from_rows.setdefault(statement.site, {})[tree.size] = statement
            tree.append(entry)
            entry = b""
    except NewerFormatError:
        raise
    except SafeError as error:
        report.failures.append(f"{layout.LEDGER}, entry {tree.size}{_label(entry)}: {error.cause}")
        return None
    if not state:
        report.failures.append(f"{layout.LEDGER}: It has no entry.")
        return None
    return History(state, tree, from_rows)


def _label(entry: bytes) -> str:
    """What an entry claims to be, for naming it in a failure."""
    try:
        _, statement = replay.decode(entry)
    except SafeError:
        return ""
    site = getattr(statement, "site", None)
    return f" ({statement.kind}, {site})" if site else f" ({statement.kind})"


def _check_cosignatures(bundle: Bundle, history: History, report: AuditReport) -> None:
    state, covered = history.state, {}
    for site, name in layout.cosignature_files(state).items():
        if name in bundle:
            with report.about(f"{name} ({site})"):
                checkpoint = history.checkpoint(bundle.read_text(name))
                history.require_part(checkpoint)
                if site not in history.cosigners(checkpoint):
                    raise AuditError(f"It is not cosigned by {site}.")
                member = state.members[site]
                if checkpoint.is_cosigned_by(site, member.seated or member.keys[-1]):
                    covered[site] = checkpoint.size
    enrolled = [site for site, member in state.members.items() if member.key]
    report.not_cosigned = [site for site in enrolled if covered.get(site) != state.size]
    if final := [site for site in enrolled if site not in report.not_cosigned]:
        report.proved.append(f"These sites cosigned the whole ledger: {listing(final, 100)}.")
    for site in report.not_cosigned:
        part = f"only the first {covered[site]:,} entries" if site in covered else "nothing"
        report.skipped.append(f"{site} did not cosign the final checkpoint; it cosigned {part}.")
