import json
import os
import signal
import subprocess
import sys
import time
from decimal import Decimal

import psutil
import pytest

from safe_tui.cli.progress import ProgressDisplay
from safe_tui.valuation import value
from tests.valuation.games import long_game, random_game

NAMES = ["a[/x]b", "=1+1", "\x1b]0;title\x07", ":smile:"]


@pytest.fixture
def safe_value(tmp_path):
    """Starts `safe value` on a game, with a cache folder of its own."""
    started = []

    def start(game, *flags):
        (tmp_path / "game.npz").write_bytes(game if isinstance(game, bytes) else game.to_bytes())
        process = psutil.Popen(
            [sys.executable, "-m", "safe_tui", "value", tmp_path / "game.npz", *flags],
            env=os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        if process.poll() is None:
            process.kill()
        process.communicate()


def wait_until(condition):
    while not condition():  # the suite's timeout bounds this
        time.sleep(0.01)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_json_is_one_object_with_the_keys_of_the_contract(safe_value):
    game = random_game(0, 4, sites=NAMES)
    output, notices = safe_value(game, "--sites", "3", "--json").communicate()
    answer = json.loads(output)
    assert answer == value(game.first(3)).to_json()
    assert set(answer) == {"metric", "engine", "exact", "total", "sites"}
    assert [list(site) for site in answer["sites"]] == [["name", "value", "fraction"]] * 3
    assert "MB a worker" in notices


def test_names_stay_plain_text_in_every_table(safe_value):
    game = random_game(1, 4, 80, sites=NAMES, groups=NAMES * 20)
    output, _ = safe_value(game, "--details").communicate()
    assert "\x1b" not in output
    assert min(output.count(name) for name in ("a[/x]b", "]0;title", ":smile:")) >= 4


def test_a_budget_adds_amounts_that_sum_to_it(safe_value):
    output, _ = safe_value(random_game(2, 7, 200), "--budget", "1000.01", "--json").communicate()
    assert sum(Decimal(site["amount"]) for site in json.loads(output)["sites"]) == Decimal(
        "1000.01"
    )


def test_a_budget_stops_where_there_is_no_gain_until_that_is_allowed(safe_value):
    game = random_game(2, 4, 100, skill=0, patients=[1, 2, 3, 4])
    output, error = (stopped := safe_value(game, "--budget", "100")).communicate()
    assert (stopped.returncode, output) == (2, "") and "Doubt (no-gain)" in error
    output, _ = safe_value(game, "--budget", "100", "--allow", "no-gain", "--json").communicate()
    assert [site["amount"] for site in json.loads(output)["sites"]] == ["25.00"] * 4


def test_per_patient_pays_by_that_value_and_shows_the_other(safe_value):
    game = random_game(2, 3, 200, patients=[10, 20, 70])
    output, _ = safe_value(game, "--per", "patient", "--details").communicate()
    assert "Exact values per patient" in output and "Per site" in output
    assert all(f"{site.value:.6f}" in output for site in value(game, per="patient").sites)


def test_sampling_by_auto_is_announced_and_marked(safe_value):
    output, notices = safe_value(random_game(3, 51), "--samples", "1000").communicate()
    assert "SAMPLED" in output
    assert "out of reach" in notices


@pytest.mark.parametrize(
    ("game", "flags", "message"),
    [
        (b"not a game", [], "not an .npz"),
        (random_game(4, 2), ["--sites", "3"], "from 1 to 2"),
        (random_game(4, 2), ["--metric", "f1", "--engine", "count"], "cannot value f1"),
        (random_game(4, 51), ["--engine", "count"], "at most 50"),
        (random_game(4, 2), ["--scheduler", "tcp://cluster.invalid:8786"], "unencrypted"),
    ],
)
def test_bad_input_exits_2_with_a_message(safe_value, game, flags, message):
    process = safe_value(game, "--json", *flags)
    output, notices = process.communicate()
    assert (process.returncode, output) == (2, "")
    assert message in notices
    assert "Traceback" not in notices


@pytest.mark.slow
@pytest.mark.parametrize(("how", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_command_leaves_no_worker_and_then_resumes(safe_value, tmp_path, how, code):
    game, flags = long_game(), ("--engine", "enumerate", "--workers", "2", "--json")
    process = safe_value(game, *flags)
    wait_until(lambda: any(tmp_path.glob("cache/**/*.shard")))
    workers = process.children()
    process.send_signal(how)
    assert "Traceback" not in process.communicate()[1]
    assert (process.returncode, len(workers)) == (code, 2)
    wait_until(lambda: all(map(has_ended, workers)))

    output, notices = safe_value(game, *flags).communicate()
    assert "Resuming" in notices
    assert json.loads(output)["sites"] == value(game, engine="count").to_json()["sites"]


@pytest.mark.parametrize("resumes", [True, False])
def test_ctrl_c_promises_to_resume_only_where_shards_are_kept(resumes, monkeypatch, capsys):
    monkeypatch.setattr("os._exit", sys.exit)
    with pytest.raises(SystemExit, match="130"), ProgressDisplay(resumes=resumes):
        raise KeyboardInterrupt
    assert ("continues" in capsys.readouterr().err) == resumes
