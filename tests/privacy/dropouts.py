"""Sites that drop out of a secure round at a chosen step."""

import asyncio
import math

from coordinator import protocol
from institution_agent.privacy.masker import Masker
from tests.consortium import SITES

FOUR = (*SITES, "west")


def fall_silent(monkeypatch, sites, step):
    """These sites do nothing from `step` of a first attempt on, until the event is set."""
    back, exchange, mask = asyncio.Event(), Masker.exchange, Masker.mask

    async def silent_exchange(masker, link, current):
        party = masker.party
        if party and party.site in sites and party.attempt == 1 and party.step == step != "update":
            await back.wait()
        await exchange(masker, link, current)

    async def silent_mask(masker, current, *rest):
        if masker.party.site in sites and current.opened.attempt == 1 and step == "update":
            await back.wait()
        await mask(masker, current, *rest)

    monkeypatch.setattr(Masker, "exchange", silent_exchange)
    monkeypatch.setattr(Masker, "mask", silent_mask)
    return back


def time_out_without(monkeypatch, silent, step):
    """This step of a first attempt runs out of time as soon as it awaits these sites alone."""
    next_action = protocol.next_action

    def hurried(state, now, waited, online, board):
        is_due = board and (board.attempt.opened.attempt, board.stage) == (1, step)
        late = is_due and set(board.awaited) == set(silent)
        return next_action(state, now, math.inf if late else waited, online, board)

    monkeypatch.setattr(protocol, "next_action", hurried)
