"""What a site does next. No I/O: the ledger's state and the journal go in, one task comes out."""

from collections.abc import Sequence
from dataclasses import dataclass

from institution_agent.journal import Item
from safe_tui.federation import statements as said
from safe_tui.federation.state import StudyState


@dataclass(frozen=True)
class Deliver:
    item: Item


@dataclass(frozen=True)
class Drop:
    """Nobody can use this item any more, so it stays on the site."""

    item: Item


@dataclass(frozen=True)
class Answer:
    """Train, or fit the head, for the open round."""

    opened: said.Opened


@dataclass(frozen=True)
class Conclude:
    """The study is over for this site."""


Task = Deliver | Drop | Answer | Conclude


def next_task(
    state: StudyState,
    site: str,
    unrecorded: Sequence[Item],
    *,
    approved: bool,
    paused: bool = False,
) -> Task | None:
    """None means wait. `unrecorded` is the journal's items that the ledger does not show yet."""
    over = bool(state.ending or state.members[site].left)
    leaving = any(
        isinstance(item.statement, said.Withdrawal) and item.status in ("queued", "receipted")
        for item in unrecorded
    )
    for item in unrecorded:
        if item.status == "queued":
            upload = isinstance(item.statement, said.Upload)
            wanted = not over and (not upload or (_is_due(state, item) and not leaving))
            if not wanted:
                return Drop(item)
            if not (upload and paused):
                return Deliver(item)
    if over:
        return Conclude()
    answered = any(_is_due(state, item) for item in unrecorded)
    member = state.members[site]
    willing = member.seated == member.key and approved and not paused and not leaving
    if state.open_round and site in state.awaited and willing and not answered:
        return Answer(state.open_round.opened)
    return None


def _is_due(state: StudyState, item: Item) -> bool:
    """Whether the item is an upload for the open round."""
    current, upload = state.open_round, item.statement
    if not current or not isinstance(upload, said.Upload):
        return False
    return (upload.kind, upload.round) == (current.opened.stage, current.opened.round)
