"""What the coordinator does next. No I/O: the state and the time go in, one step comes out.

The state is a replay of the ledger, so after a crash the same step is due again.
"""

from collections.abc import Container
from dataclasses import dataclass

from safe_tui.federation import statements as said
from safe_tui.federation.state import Round, StudyState


@dataclass(frozen=True)
class Average:
    """Fold a closed round's updates into the next model."""

    round: Round


@dataclass(frozen=True)
class Value:
    """Make the game from the heads, and solve it."""


Step = said.Roster | said.Opened | said.Closed | said.Failed | Average | Value


def next_step(state: StudyState, now: int, waited: float, online: Container[str]) -> Step | None:
    """None means wait. `waited` is the seconds since enrolment or the open round began."""
    if state.ending:
        return None
    if reason := _dead_end(state):
        return said.Failed(time=now, study=state.digest, reason=reason)
    if state.phase == "valuing":
        return Value()
    if not state.roster and not _may_close(state, waited, online):
        return None
    if state.roster_is_stale():  # a newcomer is not asked until the next round opens
        return said.Roster(time=now, study=state.digest, seats=state.due_seats())
    if current := state.open_round:
        if not _may_close(state, waited, online):
            return None
        stage, number = current.opened.stage, current.opened.round
        return said.Closed(
            time=now, study=state.digest, stage=stage, round=number, absent=state.awaited
        )
    if not state.between_rounds:
        return Average(state.rounds[-1])
    return said.Opened(time=now, study=state.digest, **state.due_opening()._asdict())


def _dead_end(state: StudyState) -> str | None:
    if state.phase == "valuing":
        return None if state.valued else "every site that gave a head has left."
    staying = state.due_seats() if state.roster else state.remaining
    return None if staying else "every site has left."


def _may_close(state: StudyState, waited: float, online: Container[str]) -> bool:
    if not state.has_quorum:
        return False
    if waited >= state.study.training.round_timeout:
        return True
    # A site that missed the last round and is still offline does not cost another timeout.
    last = next((each.closed for each in reversed(state.rounds) if each.closed), None)
    return all(last and site in last.absent and site not in online for site in state.awaited)
