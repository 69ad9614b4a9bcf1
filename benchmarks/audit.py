"""How long `safe audit` takes on 30 sites, and how that grows with the entries.

The studies are real but for the network and the training: each update is the parent plus noise.
"""

import asyncio
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from coordinator import averaging, drafting, protocol, valuing
from coordinator.exchange import Exchange
from coordinator.export import plan_export
from coordinator.freezing import freeze
from coordinator.frozen_test_set import load_test_set
from coordinator.home import CoordinatorHome, StudyFiles
from coordinator.intake import Intake
from coordinator.keeper import Keeper
from safe_tui.audit.auditing import audit
from safe_tui.data import write_table
from safe_tui.federation.coefficients import uploads
from safe_tui.federation.coefficients.heads import own_head
from safe_tui.federation.history import statements as said
from safe_tui.trust.sealing import SealingKey
from safe_tui.trust.signing import SigningKey
from safe_tui.wire.addresses import Address

SITES, TEST_ROWS, COLUMNS = 30, 1120, 20


async def conduct(home, keys, rng):
    identity, files = home.identity(), StudyFiles(home.current_study().path)
    keeper = Keeper(files, identity.signing_key)
    state = keeper.state
    intake = Intake(keeper, Exchange(keeper), SealingKey(identity.sealing_secret))
    test_set, stamp = load_test_set(files, state.frozen), {"time": 0, "study": state.digest}

    async def whole(data):
        yield data

    for site, key in keys.items():
        keeper.declare(said.Enrolled(**stamp, site=site, key=key.public))
        intake.submit(site, said.sign(said.Approval(**stamp, site=site, rows=100, number=1), key))
    while not state.ending:
        match step := protocol.next_step(state, 0, 0, keys):
            case None:
                opened, parent = state.open_round.opened, files.tensors.load(state.model)
                base = own_head(parent) if opened.stage == "head" else parent
                for site, key in keys.items():
                    noisy = {
                        n: t + np.float32(rng.normal(0, 0.05, t.shape)) for n, t in base.items()
                    }
                    parcel = uploads.pack(noisy, site, opened, state.frozen.sealing_key, 0)
                    await intake.upload(
                        site, said.sign(parcel.statement, key), whole(parcel.sealed)
                    )
            case protocol.Average():
                keeper.declare(averaging.average(files, state.study, step.round, None, test_set))
            case protocol.Value():
                keeper.declare(valuing.value(files, state, test_set, bool, threading.Event(), None))
            case _:
                keeper.declare(step)
    for site, key in keys.items():
        keeper.take_cosignature(site, str(keeper.checkpoint().cosigned(site, key, 0)))
    return keeper


def make(folder, rounds):
    rng, keys = np.random.default_rng(0), {f"site-{n}": SigningKey() for n in range(SITES)}
    folder.mkdir()
    rows = [[*rng.normal(size=COLUMNS).round(3), n % 2] for n in range(TEST_ROWS)]
    write_table(folder / "test.csv", [*(f"x{n}" for n in range(COLUMNS)), "y"], rows)
    study = {
        "sites": list(keys),
        "training": {"rounds": rounds, "keep_updates": True},
        "privacy": {"secure_aggregation": False},
    }
    home = CoordinatorHome(folder / "home")
    drafting.init(home, folder / "test.csv", Address("127.0.0.1", 1), study)
    freeze(home)
    keeper = asyncio.run(conduct(home, keys, rng))
    plan_export(keeper, with_game=True)(folder / "with-game")
    plan_export(keeper, with_game=False)(folder / "plain")
    return keeper.state.size


def seconds(work, *arguments, **options):
    start = time.perf_counter()
    outcome = work(*arguments, **options)
    assert getattr(outcome, "ok", True)
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "100"), Path(scratch, "1000")
        entries = make(small, 100), make(large, 1000)
        for extra in ([], ["--test", small / "test.csv"]):
            command = [sys.executable, "-m", "safe_tui", "audit", small / "with-game", *extra]
            took = seconds(subprocess.run, command, check=True, capture_output=True)
            print(f"100 rounds, every update, the game{', --test' * bool(extra)}: {took:.1f} s")
        took = [seconds(audit, folder / "plain") for folder in (small, large)]
        print(
            f"Without start-up or values: {entries[0]:,} entries in {took[0]:.1f} s, "
            f"{entries[1]:,} in {took[1]:.1f} s ({took[1] / took[0]:.1f} times)"
        )
