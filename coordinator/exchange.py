"""Keeps the open attempt's board, and answers each site's message once its step has closed."""

from contextlib import suppress

from coordinator.keeper import Keeper
from safe_tui.errors import OutOfTurnError
from safe_tui.federation.secure.board import Board
from safe_tui.federation.secure.messages import Step
from safe_tui.homes.services import Bell
from safe_tui.records import StoredRecord
from safe_tui.wire import channels
from safe_tui.wire import safe_pb2 as wire


class _Saved(StoredRecord):
    """Only closed steps are saved: until its step closes, a site sends its message again."""

    round: int
    attempt: int
    closed: dict[Step, list[bytes]]


class Exchange:
    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper
        self._file = keeper.files.exchange
        self._board: Board | None = None
        self.moved = Bell()

    @property
    def board(self) -> Board | None:
        current = self._keeper.state.secure_round
        if not current:
            self._board = None
        elif not self._board or self._board.round is not current:
            opened, saved = current.opened, None
            with suppress(FileNotFoundError):  # the last attempt's may be going at this moment
                saved = _Saved.load(self._file)
            resumes = saved and (saved.round, saved.attempt) == (opened.round, opened.attempt)
            self._board = Board(current, saved.closed if saved and resumes else None)
        return self._board

    def close(self, step: Step) -> None:
        """Saved before any site hears of it, so that a restart cannot tell another story."""
        board = self.board
        assert board
        opened, closed = board.round.opened, {**board.closed, step: board.posted(step)}
        self._file.parent.mkdir(mode=0o700, exist_ok=True)
        _Saved(round=opened.round, attempt=opened.attempt, closed=closed).save(self._file)
        board.close(step)
        self.moved.ring()

    async def post(self, site: str, signed: bytes) -> wire.ExchangeReply:
        step = None
        if board := self.board:
            with suppress(OutOfTurnError):  # the last sites to reveal are late in every round
                step = board.post(site, signed)
        if not board or not step:
            return wire.ExchangeReply(outcome=wire.ExchangeReply.OVER)
        if step not in board.closed:
            self._keeper.changed.ring()
            await self.moved.wait(channels.POLL_SECONDS)
        if step not in board.closed:
            return wire.ExchangeReply(outcome=wire.ExchangeReply.OPEN)
        return wire.ExchangeReply(
            outcome=wire.ExchangeReply.CLOSED,
            messages=board.closed[step] if step in ("keys", "confirmation") else (),
            shares=board.shares_for(site) if step == "shares" else {},
        )
