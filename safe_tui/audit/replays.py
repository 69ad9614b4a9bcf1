"""The signed result of `safe-agent replay`, and what an audit makes of it.

The site's own key signs it. So it is the site's word, except to someone who ran the replay and
carried the file away.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from safe_tui.audit.history import History
from safe_tui.audit.report import AuditError, AuditReport, ReplaySummary
from safe_tui.errors import InputError, NewerFormatError, PeerError
from safe_tui.ledger.statements import MOST_ENTRY_BYTES, Count
from safe_tui.records import Digest, Record, is_newer
from safe_tui.study.sites import SiteName
from safe_tui.text import counted
from safe_tui.trust.signing import Envelope, SigningKey

PAYLOAD_TYPE = "application/vnd.safe.replay+json"
Result = Literal["follows", "differs", "unknown"]


class ReplayedEntry(Record):
    entry: Count
    result: Result


class ReplayStatement(Record):
    """It holds nothing that is derived from rows, apart from each entry's result."""

    kind: Literal["replay"] = "replay"
    format: Literal[1] = 1
    time: Count
    study: Digest
    site: SiteName
    ledger_size: Count
    ledger_root: Digest
    entries: tuple[ReplayedEntry, ...]
    """Every approval and upload of the site in that ledger."""

    def signed(self, key: SigningKey) -> bytes:
        return Envelope.sign(PAYLOAD_TYPE, self.model_dump_json().encode(), key).encode()


def overall(results: Iterable[Result]) -> Result:
    """A replay of nothing tells nothing."""
    found = set(results)
    return "differs" if "differs" in found else "follows" if found == {"follows"} else "unknown"


def check_replays(history: History, paths: Sequence[Path], report: AuditReport) -> None:
    for path in paths:
        envelope, statement = _read(path)
        with report.about(str(path)):
            _require_bound(history, envelope, statement)
            _describe(history, statement, report)


def _read(path: Path) -> tuple[Envelope, ReplayStatement]:
    try:
        with path.open("rb") as file:
            envelope = Envelope.decode(file.read(MOST_ENTRY_BYTES).strip(), PAYLOAD_TYPE)
        return envelope, ReplayStatement.model_validate_json(envelope.payload)
    except (PeerError, ValidationError) as error:
        if isinstance(error, ValidationError) and is_newer(error):
            raise NewerFormatError(str(path)) from None
        raise InputError(
            f"{path} is not the statement of a replay.",
            "Name the file that `safe-agent replay --sign` wrote.",
        ) from None


def _require_bound(history: History, envelope: Envelope, statement: ReplayStatement) -> None:
    site, size = statement.site, statement.ledger_size
    if statement.study != history.state.digest:
        raise AuditError("It is the replay of another study.")
    member = history.state.members.get(site)
    if not member or not any(envelope.is_signed_by(key) for key in member.keys):
        raise AuditError(f"It is not signed by {site}.")
    if size > history.tree.size or history.tree.root(size).hex() != statement.ledger_root:
        raise AuditError(f"{site} replayed another ledger than the bundle has.")
    due = [index for index in history.from_rows.get(site, {}) if index < size]
    if [each.entry for each in statement.entries] != due:
        raise AuditError(f"It does not list exactly the entries that {site} had signed.")


def _describe(history: History, statement: ReplayStatement, report: AuditReport) -> None:
    site, own = statement.site, history.from_rows.get(statement.site, {})
    results = {each.entry: each.result for each in statement.entries}
    following = [index for index, result in results.items() if result == "follows"]
    masked = sum(bool(getattr(own[index], "masked", None)) for index in following)
    result = overall(results.get(index, "unknown") for index in own)
    report.replays.append(
        ReplaySummary(
            site=site, result=result, entries=len(own), following=len(following), masked=masked
        )
    )
    if differing := [index for index, result in results.items() if result == "differs"]:
        raise AuditError(
            f"By its own signed replay, entry {differing[0]} ({own[differing[0]].kind}) of {site} "
            "does not follow from the rows that it showed."
        )
    if following:
        copies = f" For {counted(masked, 'masked upload')}, only the site's own copy was compared."
        report.asserted.append(
            f"That a replay at {site} made {len(following):,} of its {len(own):,} approvals and "
            f"uploads again from its rows.{copies if masked else ''} The site signed this itself: "
            "it is proof only to whoever ran that replay."
        )
    if left := len(own) - len(following):
        report.skipped.append(
            f"The replay at {site} says nothing of {left:,} of its {len(own):,} approvals and "
            "uploads: it could not tell, or they came later."
        )
