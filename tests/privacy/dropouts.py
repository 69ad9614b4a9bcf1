"""Sites that drop out of a secure round at a chosen step."""

import asyncio

from tests.consortium import SITES, until

FOUR = (*SITES, "west")


def fall_silent(study, sites, stage):
    """What these sites send at `stage` of a first attempt is held up, until the event is set."""
    back = asyncio.Event()

    async def network(call):
        if call.site in sites and call.stage == (stage, 1):
            await back.wait()
        return await call.send()

    study.network = network
    return back


async def time_out_without(study, silent, stage):
    """Let this stage run out of time, as soon as it awaits these sites alone."""

    def is_due():
        board = study.service.exchange.board
        return board and board.stage == stage and set(board.awaited) == set(silent)

    await until(is_due)
    study.time_out()
