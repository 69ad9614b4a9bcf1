"""What the coordinator does next. No I/O: the state and the time go in, one step comes out.

The state is a replay of the ledger, so after a crash the same step is due again.
"""

from collections.abc import Container, Iterable
from dataclasses import dataclass, replace

from safe_tui.federation.history import statements as said
from safe_tui.federation.history.state import Opening, Round, StudyState
from safe_tui.federation.secure import messages
from safe_tui.federation.secure.board import Board
from safe_tui.study.sites import FEWEST_IN_SECURE_SUM


@dataclass(frozen=True)
class CloseStep:
    """Go on to the next step of a secure round, with the sites that have answered this one."""

    step: messages.Step


@dataclass(frozen=True)
class Average:
    """Fold a closed round's updates into the next model."""

    round: Round


@dataclass(frozen=True)
class Value:
    """Make the game from the heads, and solve it."""


Step = said.Roster | said.Opened | said.Closed | said.Failed | CloseStep | Average | Value
_TOO_FEW = f"secure aggregation needs {FEWEST_IN_SECURE_SUM} sites, and fewer remain."


def next_step(
    state: StudyState, now: int, waited: float, online: Container[str], board: Board | None = None
) -> Step | None:
    """None means wait. `waited` is the seconds since enrolment, the round or its step began.

    `board` is that of `state.secure_round`.
    """
    if state.ending:
        return None
    if reason := _dead_end(state):
        return said.Failed(time=now, study=state.digest, reason=reason)
    if state.phase == "valuing":
        return Value()
    late = waited >= state.timeout(online)
    may_close = state.has_quorum and (late or _excused(state, state.awaited, online))
    if not state.roster and not may_close:
        return None
    if state.roster_is_stale():  # a newcomer is not asked until the next round opens
        return said.Roster(time=now, study=state.digest, seats=state.due_seats())
    if board:
        return _secure_step(state, board, now, waited, online)
    if state.open_round:
        return _closed(state, now) if may_close else None
    if not state.between_rounds:
        return Average(state.rounds[-1])
    return _opened(state, state.due_opening(), now)


def _secure_step(
    state: StudyState, board: Board, now: int, waited: float, online: Container[str]
) -> Step | None:
    stage, attempt, answered = board.stage, board.attempt, len(board.answered)
    gone = {site for site, key in attempt.seats.items() if not state.holds_seat(site, key)}
    if stage == "sum":
        return Average(board.round)
    if stage == "reveal":  # some may have revealed, and they will help with no other set of sites
        if answered >= attempt.threshold:
            return CloseStep(stage)
        if answered + len(set(board.awaited) - gone) >= attempt.threshold:
            return None
        reason = f"too many sites left while round {attempt.opened.round} was being unmasked."
        return said.Failed(time=now, study=state.digest, reason=reason)
    if gone:
        return _opened(state, state.due_opening(), now)
    # Each attempt gets longer than the last, or a timeout that is too short would end them all.
    late = waited >= state.study.training.round_timeout * attempt.opened.attempt
    if stage == "confirmation":
        if answered >= attempt.threshold:
            return CloseStep(stage)
    elif answered >= attempt.quorum and (late or _excused(state, board.awaited, online)):
        return _closed(state, now) if stage == "update" else CloseStep(stage)
    return _opened(state, state.due_opening(), now) if late and stage != "keys" else None


def _opened(state: StudyState, opening: Opening, now: int) -> said.Opened | said.Failed | None:
    if not state.is_too_small(opening):
        return said.Opened(time=now, study=state.digest, **opening._asdict())
    if len(state.remaining) >= FEWEST_IN_SECURE_SUM:
        return None  # an invited site may yet approve
    return said.Failed(time=now, study=state.digest, reason=_TOO_FEW)


def _closed(state: StudyState, now: int) -> said.Closed:
    assert state.open_round
    stage, number = state.open_round.opened.stage, state.open_round.opened.round
    return said.Closed(
        time=now, study=state.digest, stage=stage, round=number, absent=state.awaited
    )


def ending_without(state: StudyState, site: str) -> str | None:
    """Why the study would fail if this site left now, if it would."""
    if state.ending or site not in state.remaining:
        return None
    members = {**state.members, site: replace(state.members[site], left="revoked")}
    after = replace(state, members=members)
    if (current := after.secure_round) and current.closed and (attempt := current.attempt):
        seated = sum(after.holds_seat(*seat) for seat in attempt.seats.items())
        if seated < attempt.threshold:
            return f"too few sites would remain to unmask round {current.opened.round}."
    averaged = after.last_average.round if after.last_average else 0
    needs_sums = after.study.privacy.secure_aggregation and averaged < after.study.training.rounds
    if needs_sums and len(after.remaining) < FEWEST_IN_SECURE_SUM:
        return _TOO_FEW
    return _dead_end(after)


def _dead_end(state: StudyState) -> str | None:
    if state.phase == "valuing":
        return None if state.valued else "every site that gave a head has left."
    if not (state.due_seats() if state.roster else state.remaining):
        return "every site has left."
    return _TOO_FEW if not state.roster and len(state.remaining) < state.quorum else None


def _excused(state: StudyState, awaited: Iterable[str], online: Container[str]) -> bool:
    """A site that missed the last round and is still offline does not cost another timeout."""
    last = next((each.closed for each in reversed(state.rounds) if each.closed), None)
    return all(last and site in last.absent and site not in online for site in awaited)
