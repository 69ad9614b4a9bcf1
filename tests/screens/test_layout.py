"""The layout, held as text. After a change that is meant, set SAFE_SNAPSHOTS=update."""

import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from coordinator.home import CoordinatorProgress
from coordinator.screens.app import CoordinatorApp
from safe_tui.homes import liveness
from safe_tui.ui.prose import Bar
from safe_tui.valuation.results import Progress, Worker
from tests.screens.driving import LARGE, SMALL, rewind, screen, shows

FORTY = tuple(f"hospital-{number}" for number in range(1, 41))


async def matches(app, name):
    path = Path(__file__).with_name("snapshots") / f"{name}.txt"
    if os.environ.get("SAFE_SNAPSHOTS") == "update":
        path.write_text(screen(app) + "\n", "utf-8")
    expected = path.read_text("utf-8")
    await shows(app, " ".join(expected.replace("│", " ").split()))
    assert screen(app) + "\n" == expected


@pytest.fixture
def tell():
    """Write what a running service would, and hold its lock."""
    with ExitStack() as locks:

        def publish(home, **progress):
            locks.enter_context(liveness.holding(home.progress_lock))
            quiet = {"waiting_since": time.time(), "last_seen": {}, "valuation": None}
            CoordinatorProgress(**quiet | {"online": ()} | progress).save(home.progress_file)

        yield publish


@pytest.mark.parametrize(("size", "engine"), [(SMALL, "enumerate"), ((140, 20), "stratified")])
async def test_a_valuation_under_way_keeps_its_layout(finished, tmp_path, tell, size, engine):
    home = finished.copy_to(tmp_path).home
    rewind(home, 1)
    workers = [Worker(pid=101, state=state, shards_done=3) for state in ("working", "lost")]
    pace = {"done": 2048, "total": 8192, "rate": 512, "seconds_left": 12}
    partial = {"north": 0.1, "south": -0.05, "east": 0.25}
    live = Progress(engine=engine, unit="coalitions", workers=workers, partial=partial, **pace)
    tell(home, valuation=live)
    app = CoordinatorApp(home)
    async with app.run_test(size=size):
        await shows(app, "2,048 of 8,192 coalitions, 512 a second, 12 s left", "✗ lost", "q Quit")
        assert ("SAMPLED" in screen(app)) == (engine == "stratified")
        await matches(app, f"valuing-{engine}")


async def test_forty_sites_scroll_in_a_small_terminal_and_fit_a_large_one(consortium):
    app = CoordinatorApp(consortium(sites=FORTY).home)
    async with app.run_test(size=SMALL) as pilot:
        await pilot.press("end")
        await shows(app, "▸hospital-40", "q Quit")
        await matches(app, "forty-sites")
        await pilot.resize_terminal(*LARGE)
        await shows(app, *(f"{site} ○ invited" for site in FORTY))


async def test_a_lost_site_and_a_warning_are_named_without_colour(
    finished, tmp_path, monkeypatch, tell
):
    monkeypatch.setenv("NO_COLOR", "1")
    home = finished.copy_to(tmp_path).home
    state = finished.state()
    lost, answer = max(state.training[-1].answers.items(), key=lambda each: each[1].index)
    rewind(home, state.size - answer.index)
    others = tuple(site for site in state.members if site != lost)
    seen, began = {lost: int(time.time()) - 600}, time.time() - 1200
    tell(home, online=others, last_seen=seen, waiting_since=began, warnings=("It [b]expires.",))
    app = CoordinatorApp(home)
    async with app.run_test(size=SMALL):
        await shows(app, f"waiting for {lost} for 20 min", f"! Offline: {lost}", "! It [b]expires.")
        await shows(app, f"{lost} ! offline", "10 min ago ■■□")
        colours = re.findall(r"fill: #(..)(..)(..)", app.export_screenshot())
        assert sum(len(set(each)) > 1 for each in colours) <= 1  # the frame of the picture


@pytest.mark.parametrize("value", [-1, -0.4, 0, 0.001, 0.7, 2])
def test_a_bar_stays_within_its_width_and_on_its_side_of_zero(value):
    text = Bar(value, low=-1.5, high=2.5, margin=0.5).draw(40).plain
    assert len(text) <= 40
    assert not (text[15:] if value < 0 else text[:15]).strip()
    assert text.count("▒" if value < 0 else "▆") == round(10 * abs(value))


def test_watching_loads_no_torch_numba_or_grpc(finished):
    script = """
import asyncio, pathlib, sys
from coordinator.screens.app import CoordinatorApp, CoordinatorHome
from institution_agent.screens.app import AgentApp, AgentHome

async def watch(app):
    async with app.run_test() as pilot:
        await pilot.press("1", "2")

asyncio.run(watch(CoordinatorApp(CoordinatorHome(pathlib.Path(sys.argv[1])))))
asyncio.run(watch(AgentApp(AgentHome(pathlib.Path(sys.argv[2])))))
print(*sys.modules)
"""
    homes = finished.home.path, finished.agent_home("north").path
    done = subprocess.run([sys.executable, "-c", script, *homes], capture_output=True, text=True)
    loaded = set(done.stdout.split())
    assert "textual" in loaded, done.stderr
    assert not loaded & {"torch", "numba", "sklearn", "grpc"}
