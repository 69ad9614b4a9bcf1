"""The one door through which a ledger's bytes become a study's state."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from safe_tui.errors import InputError, PeerError
from safe_tui.federation.history import rules
from safe_tui.federation.history import statements as said
from safe_tui.federation.history.state import Answer, Member, Round, StudyState
from safe_tui.ledger.store import Ledger
from safe_tui.trust.signing import PublicKey, sha256

_REMEDY = "Do not rely on it."


@dataclass(frozen=True)
class Admitted:
    """A statement whose signature holds and which the rules allow next. Built by `admit` alone."""

    statement: said.LaterStatement
    entry: bytes


def begin(entry: bytes, coordinator_key: PublicKey | None = None) -> StudyState:
    """The state after a ledger's first entry. Without a key, it is taken on its own word."""
    envelope, frozen = said.decode(entry)
    if not isinstance(frozen, said.Frozen):
        raise PeerError("Rule 'order': the ledger does not begin with a study.", _REMEDY)
    expected = coordinator_key in (None, frozen.coordinator_key)
    if not expected or not envelope.is_signed_by(frozen.coordinator_key):
        raise PeerError("Rule 'signature': the coordinator did not sign the study.", _REMEDY)
    members = {site: Member() for site in frozen.study.sites}
    return StudyState(frozen, sha256(envelope.payload), members)


def admit(state: StudyState, entry: bytes) -> Admitted:
    """Check the next entry, and change nothing. Raises `PeerError`."""
    envelope, statement = said.decode(entry)
    if isinstance(statement, said.Frozen) or statement.study != state.digest:
        raise PeerError("Rule 'signature': the statement is of another study.", _REMEDY)
    if isinstance(statement, said.BySite):
        signer, key = statement.site, state.members.get(statement.site, Member()).key
    else:
        signer, key = "the coordinator", state.frozen.coordinator_key
    if not key or not envelope.is_signed_by(key):
        raise PeerError(f"Rule 'signature': {signer} did not sign this statement.", _REMEDY)
    rules.check(state, statement)
    return Admitted(statement, entry)


def record(state: StudyState, admitted: Admitted) -> None:
    """Apply the entry that was admitted last. In place, so that replay takes linear time."""
    latest = state.latest
    match statement := admitted.statement:
        case said.Invited():
            state.members[statement.site] = Member()
        case said.Enrolled():
            state.members[statement.site].keys.append(statement.key)
            state.members[statement.site].rows = None
        case said.Approval():
            state.members[statement.site].rows = statement.rows
            state.members[statement.site].approvals += 1
        case said.Withdrawal():
            state.members[statement.site].left = "withdrawn"
        case said.Revoked():
            state.members[statement.site].left = "revoked"
        case said.Roster():
            state.roster = statement
            for seat in statement.seats:
                if (member := state.members[seat.site]).seated != seat.key:
                    member.seated, member.first_roster = seat.key, statement
        case said.Opened(stage="update"):
            del state.rounds[statement.round - 1 :]  # an earlier attempt at it
            state.rounds.append(Round(statement, state.attempt_at(statement)))
        case said.Opened():
            state.heads = Round(statement)
        case said.Upload():
            rows = state.members[statement.site].rows
            assert latest and rows
            latest.answers[statement.site] = Answer(statement, rows, state.size)
            state.members[statement.site].spent = statement.spent
        case said.Closed():
            assert latest
            answered = (site for site in state.expected if site in latest.answers)
            latest.counted = {site: latest.answers[site] for site in answered}
            latest.closed = statement
        case said.Averaged():
            state.rounds[-1].averaged = statement
            is_last = statement.round == state.study.training.rounds
            if state.alarm.rings(statement.scores, is_last=is_last):
                state.wrecked.append(statement.round)
        case said.Finished() | said.Failed():
            state.ending = statement
    state.size += 1


def advance(
    state: StudyState | None, entry: bytes, coordinator_key: PublicKey | None = None
) -> tuple[StudyState, said.Statement]:
    """Check and apply the next entry, which is the first where there is no state yet."""
    if state is None:
        state = begin(entry, coordinator_key)
        return state, state.frozen
    admitted = admit(state, entry)
    record(state, admitted)
    return state, admitted.statement


def catch_up(
    state: StudyState | None, ledger: Ledger
) -> Iterator[tuple[StudyState, said.Statement, bytes]]:
    """Replay what a home's ledger holds beyond `state`. A fault here is damage, not a peer's."""
    for entry in ledger.unread():
        try:
            state, statement = advance(state, entry)
        except PeerError as error:
            raise _damaged(ledger, f"at entry {ledger.tree.size - 1}. {error.cause}") from None
        yield state, statement, entry


def replay_whole(ledger: Ledger) -> StudyState:
    last = deque(catch_up(None, ledger), maxlen=1)
    if not last:
        raise _damaged(ledger, "and holds no study.")
    return last[0][0]


def _damaged(ledger: Ledger, how: str) -> InputError:
    return InputError(f"{ledger.path} is damaged {how}", "Restore the home from a backup.")
