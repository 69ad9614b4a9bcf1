"""Real hospitals as real programs: judged at the sites, and with the same test rows pooled."""

import csv
import gzip
import json
import re
import subprocess
from collections import Counter
from contextlib import ExitStack

import pytest

from safe_tui.data import write_table
from tests.consortium import DISTILLED, call, command
from tests.ports import free_address
from tests.shared_data import shared

pytestmark = pytest.mark.slow


def heart():
    sites = {}
    for name in ("cleveland", "hungarian", "switzerland", "va"):
        text = shared(f"data/heart-disease/{name}.csv").read_text()
        sites[name] = list(csv.DictReader(text.splitlines()))
    return sites, "num", ["data.classes={healthy=[0], disease=[1,2,3,4]}", "data.missing.chol=0"]


def stroke():
    with gzip.open(shared("data/ist/ist.csv.gz"), "rt", encoding="latin-1") as file:
        rows = list(csv.DictReader(file))
    columns = ["AGE", "SEX", "RCONSC", "RSBP", "RATRIAL", "RDEF1", "RDEF4", "STYPE", "OCCODE"]
    sites = {
        f"hospital-{number}": [{c: r[c] for c in columns} for r in rows if r["HOSPNUM"] == number]
        for number, _ in Counter(row["HOSPNUM"] for row in rows).most_common(5)
    }
    return sites, "OCCODE", ["data.classes={independent=[3,4], dead_or_dependent=[1,2]}"]


def write(path, rows):
    write_table(path, list(rows[0]), (list(row.values()) for row in rows))
    return path


def sets(*settings):
    return [word for each in settings for word in ("--set", each)]


def run_by_hand(home, files, *source):
    settings = sets(DISTILLED, "valuation.metric=brier", "training.rounds=3")
    sites = "--sites", ",".join(files), "--address", free_address()
    call("coordinator", "init", home / "hq", *source, *sites, *settings)
    with ExitStack() as stack:

        def start(side, name):
            words = command(side, "run", home / name, "--headless")
            process = stack.enter_context(subprocess.Popen(words, stdout=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        running = [start("coordinator", "hq")]
        for site, file in files.items():
            invite = home / "hq" / "invites" / f"{site}.invite"
            shown = call("agent", "join", home / site, "--invite", invite, "--data", file).stdout
            digest = re.findall(r"[0-9a-f]{64}", shown)[-1]
            call("agent", "approve", home / site, digest, "--allow", "exact-uploads")
            running.append(start("agent", site))
        assert [process.wait() for process in running] == [0] * len(running)
    return json.loads(call("coordinator", "status", home / "hq", "--json").stdout)


@pytest.mark.parametrize("hospitals", [heart, stroke])
def test_judges_give_the_model_and_the_values_of_their_test_rows_pooled(tmp_path, hospitals):
    (sites, label, settings), files, test = hospitals(), {}, []
    for site, rows in sites.items():
        rows = [row | {"part": "train" if at % 5 else "test"} for at, row in enumerate(rows)]
        files[site] = write(tmp_path / f"{site}.csv", rows)
        test += rows[::5]
    codebook, first = tmp_path / "codebook.toml", next(iter(files.values()))
    call("safe", "codebook", first, "--label", label, "--out", codebook, *sets(*settings))

    judged = run_by_hand(tmp_path / "judged", files, "--codebook", codebook)
    pooled = "--test", write(tmp_path / "test.csv", test), "--study", codebook
    central = run_by_hand(tmp_path / "central", files, *pooled)
    assert judged["model_digest"] == central["model_digest"]
    ours, theirs = ([s["value"] for s in each["valuation"]["sites"]] for each in (judged, central))
    assert ours == pytest.approx(theirs, abs=1e-4) and len(set(ours)) == len(sites)
    assert [part["name"] for part in judged["assessment"]["by_judge"]] == list(sites)

    call("coordinator", "export", tmp_path / "judged" / "hq", bundle := tmp_path / "bundle")
    assert "values asserted by the judges" in call("safe", "audit", bundle).stdout
    assert not list(bundle.rglob("*.npz"))
    call("agent", "replay", tmp_path / "judged" / next(iter(sites)))
