"""A SaFE study with no training work: real processes, TLS, signing, sealing and the ledger."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import psutil

from coordinator.commands import drafting
from coordinator.home import CoordinatorHome
from institution_agent.commands import consent, joining
from institution_agent.home import AgentHome
from safe_tui.cli.demo_run import free_address
from safe_tui.data import write_table
from safe_tui.wire.addresses import Address

SHAPES = {"tiny": (2, 4), "1 MB": (30, 4096), "45 MB": (1372, 4096)}  # columns, hidden units


@dataclass
class Run:
    seconds: list
    """Of each round after the first."""
    resident_mib: list
    """The coordinator's, after each round."""
    peak_mib: float


def run(model, sites, rounds, secure=False, **environment):
    columns, hidden = SHAPES[model]
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:

        def start(*words, **streams):
            one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
            process = subprocess.Popen(
                [sys.executable, *words], env=os.environ | one_thread | environment, **streams
            )
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        folder, rng = Path(scratch), np.random.default_rng(0)
        rows = [[*rng.normal(size=columns).round(3), n % 2] for n in range(40)]
        write_table(table := folder / "rows.csv", [*(f"x{n}" for n in range(columns)), "y"], rows)
        keys = {
            "sites": [f"site-{n}" for n in range(sites)],
            "model": {"hidden": hidden},
            "training": {"rounds": rounds},
            "valuation": {"method": "paper"},
            "privacy": {"secure_aggregation": secure},
        }
        home = CoordinatorHome(folder / "coordinator")
        drafting.init(home, table, Address.parse(free_address()), keys)
        server = start(
            "-m", "coordinator", "run", home.path, "--json-lines", stdout=subprocess.PIPE
        )
        agents = []
        for site in keys["sites"]:
            own = AgentHome(folder / site)
            state, _ = asyncio.run(joining.join(own, home.invite_file(site), table))
            consent.approve(own, state.digest, "exact-uploads")
            script = Path(__file__).with_name("idle_agent.py")
            agents.append(start(script, "run", own.path, "--headless", stdout=subprocess.DEVNULL))

        times, resident, peak = [], [], 0
        for line in map(json.loads, server.stdout):
            if line.get("kind") == "averaged":
                times.append(datetime.fromisoformat(line["time"]).timestamp())
                resident.append(psutil.Process(server.pid).memory_info().rss / 2**20)
            elif line.get("kind") == "finished":
                peak = peak_mib(server.pid)
        if any([process.wait() for process in (server, *agents)]):  # noqa: C419 - wait for all
            raise SystemExit("The study did not finish.")
    return Run(np.diff(times).tolist(), resident, peak)


def peak_mib(pid):
    """Linux's own high-water mark, which no sampling can miss."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024
