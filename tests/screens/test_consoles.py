import asyncio
import html
import re
import sqlite3
import threading
from contextlib import closing

import pytest

from coordinator.progress import CoordinatorProgress
from coordinator.screens.app import CoordinatorApp
from institution_agent.screens.app import AgentApp
from safe_tui.valuation.results import Progress, Worker
from tests.consortium import running, until


def screen(app):
    cells = re.findall(r"<text[^>]*>([^<]*)</text>", app.export_screenshot())
    return html.unescape("".join(cells)).replace("\xa0", " ")


async def shows(app, *words):
    try:
        async with asyncio.timeout(30):
            while not all(each in screen(app) for each in words):
                await asyncio.sleep(0.1)
    except TimeoutError:
        pytest.fail(f"{words} did not appear in: {screen(app)}")


async def test_the_coordinators_console_follows_a_study_from_draft_to_values(consortium):
    study = consortium(sites=("a[/x]b", "esc\x1b[2J"))
    first, second = study.sites
    app = CoordinatorApp(study.home)
    async with app.run_test(size=(80, 24)) as pilot:
        await shows(app, "draft")
        async with study.coordinator():
            await study.enter(first)
            await shows(app, "a[/x]b", "approved", "invited", "waiting for esc\ufffd[2J")
            await study.enter(second)
            async with running(study.agent(first)) as agent:
                await shows(app, "Round 1 of 3", "uploaded")
                await asyncio.gather(agent, study.agent(second))
        values = study.live.ending.assessment.valuation.sites
        await shows(app, "Exact Shapley values", "█", *(f"{s.value:+.4f}" for s in values))
        await pilot.press("1")
        await shows(app, f"AUROC {study.live.last_average.scores.auroc:.3f}")
        await pilot.press("3")
        await shows(app, "Study finished", "a[/x]b sent its head")
        assert "\x1b" not in screen(app)


async def test_a_valuation_under_way_shows_its_pace_its_workers_and_partial_bars(
    finished, tmp_path
):
    study = finished.copy_to(tmp_path)
    ledger = study.home.current_study().ledger
    with closing(sqlite3.connect(ledger)) as database, database:
        database.execute("DELETE FROM entries WHERE position = ?", [study.state().size - 1])
    workers = [Worker(pid=pid, state="working", shards_done=3) for pid in (101, 102)]
    pace = {"done": 2048, "total": 8192, "rate": 512, "seconds_left": 12, "partial": {"east": 0.25}}
    valuation = Progress(engine="enumerate", unit="coalitions", workers=workers, **pace)
    CoordinatorProgress(
        listening="", waiting_since=0, last_seen={}, online=(), valuation=valuation
    ).save(study.home.progress_file)
    app = CoordinatorApp(study.home)
    async with app.run_test(size=(80, 24)):
        await shows(app, "2,048 of 8,192 coalitions, 512 a second, 12 s left", "25%")
        await shows(app, "pid 101", "pid 102", "partial", "+0.2500")


async def test_the_agents_console_asks_for_approval_then_shows_training_and_its_value(consortium):
    study = consortium(sites=("north", "south"))
    async with study.coordinator():
        await study.join("north")
        await study.enter("south")
        app = AgentApp(study.agent_home("north"))
        async with running(study.agent("north", linger=True)), app.run_test(size=(80, 24)) as pilot:
            await shows(app, "until you approve", "outcome: ill, well", "Leaves here")
            await pilot.press("a")
            await shows(app, "Approve this study?", study.live.digest[:32])
            await pilot.press("n")
            assert study.live.members["north"].rows is None
            await pilot.press("a", "y")
            await until(lambda: study.live.members["north"].rows == 40)
            await shows(app, "waiting for", "100%", "loss 0.")
            await study.agent("south")
            value = study.live.ending.assessment.valuation.sites[0].value
            await shows(app, f"▸north  {value:+.4f}")


async def test_quitting_a_console_that_runs_the_service_asks_first(consortium):
    app = CoordinatorApp(consortium().home, threading.Event())
    async with app.run_test() as pilot:
        await pilot.press("q")
        await shows(app, "Stop the service?")
        await pilot.press("n")
        assert app.return_code is None
        await pilot.press("q", "y")
    assert app.return_code == 0
