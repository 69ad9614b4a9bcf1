"""Keeps a study that release 0.1.0 stopped inside a secure round, for later releases to finish.

It runs that release's code, and so it runs from a checkout of that release:

    PYTHONPATH=. python CLONE/scripts/keep_stopped_study.py CLONE/tests/releases/0.1.0-stopped
"""

import asyncio
import json
import shutil
import sys
import tempfile
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import numpy as np
from safe_tui.federation.coefficients import tensors

from institution_agent.journal import Journal
from institution_agent.learner import Learner
from institution_agent.link import Link
from institution_agent.privacy.masker import Masker
from safe_tui.data import write_table
from safe_tui.trust import certificates
from tests.consortium import SECURE, SITES, Consortium, running, until

ROUNDS = 2
NOT_STORED = shutil.ignore_patterns("*.log", "*lock", "progress.json", "commands.db*", "invites")


def write_rows(path, rows, seed):
    """Numbers alone, since later releases train otherwise on categories."""
    rng = np.random.default_rng(seed)
    age, marker = rng.normal(60, 10, rows).round(1), rng.normal(0, 1, rows).round(2)
    risk = (age - 60) / 10 + 1.5 * marker + rng.normal(0, 0.7, rows)
    table = zip(age, marker, np.where(risk > 0, "ill", "well"), strict=True)
    write_table(path, ["age", "marker", "outcome"], table)
    return path


async def stop_in_the_last_round(study):
    """North has uploaded, south has trained and kept its update, and east has dealt its shares."""
    mask, exchange, stuck = Masker.mask, Link.exchange, set()

    async def stick(site):
        stuck.add(site)
        await asyncio.Event().wait()

    async def not_south(masker, attempt, *rest):
        if (masker.party.site, attempt.opened.round) == ("south", ROUNDS):
            await stick("south")
        await mask(masker, attempt, *rest)

    async def not_east(link, study_id, message):
        reply = await exchange(link, study_id, message)
        with closing(Journal(study.agent_home("east").joined())) as journal:
            party = journal.party()
        if party and (party.message, party.round, party.step) == (message, ROUNDS, "shares"):
            await stick("east")
        return reply

    with patch.object(Masker, "mask", not_south), patch.object(Link, "exchange", not_east):
        async with study.coordinator():
            await study.enter(*SITES)
            north, south, east = (running(study.agent(site)) for site in SITES)
            async with north, south, east:
                await until(lambda: len(stuck) == 2 and study.live.awaited == ("south", "east"))


def keep(study, kept):
    shutil.copytree(study.folder, kept, ignore=NOT_STORED)
    for file in kept.rglob("home.json"):
        manifest = json.loads(file.read_text())
        manifest |= {"data": Path(manifest["data"]).name, "invite": None}
        file.write_text(json.dumps(manifest, indent=2) + "\n")


async def finish(study, due):
    """Note what the sites still make, and how the study ends, under this release."""
    answer = Learner.answer

    def noted(learner, opened, *rest):
        item = answer(learner, opened, *rest)
        (due / f"{learner.site}-{opened.stage}.safetensors").write_bytes(tensors.encode(item))
        return item

    due.mkdir()
    with patch.object(Learner, "answer", noted):
        async with study.coordinator(farewell=60) as coordinator:
            await asyncio.gather(coordinator, *map(study.agent, SITES))
    ending = study.state().ending
    sites = ending.assessment.valuation.to_json()["sites"]
    result = {"model": ending.model, "fractions": {s["name"]: s["fraction"] for s in sites}}
    (due / "result.json").write_text(json.dumps(result, indent=2) + "\n")


async def main(folder, kept):
    # TLS goes by the machine's own clock, so the certificates must hold whenever a test runs.
    certificates.AUTHORITY_LIFETIME = timedelta(days=200 * 365)
    certificates._BACKDATING = timedelta(days=20 * 365)
    test = write_rows(folder / "test.csv", 120, seed=0)
    data = {s: write_rows(folder / f"{s}.csv", 10 + 30 * n, n) for n, s in enumerate(SITES, 1)}
    settings = SECURE, f"training.rounds={ROUNDS}", "model.hidden=4"
    study = Consortium(folder, *settings, test=test, data=data)
    await stop_in_the_last_round(study)
    keep(study, kept)
    await finish(study, kept / "due")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch), Path(sys.argv[1])))
