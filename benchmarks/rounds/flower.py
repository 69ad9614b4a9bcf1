"""The same empty rounds in Flower's deployment mode, from a virtual environment of its own.

It runs without TLS, node authentication or a database, all of which favours it.
"""

import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import psutil
from ours import Run

from safe_tui.cli.demo_run import free_address

PROJECT = """
[project]
name = "empty-rounds"
version = "1.0.0"
dependencies = []

[tool.flwr.app]
publisher = "benchmark"

[tool.flwr.app.components]
serverapp = "rounds:server"
clientapp = "rounds:client"
"""

APP = """
import json, time
import numpy as np
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

client = ClientApp()
server = ServerApp()

@client.train()
def train(message, context):
    reply = {{"arrays": message.content["arrays"], "metrics": MetricRecord({{"num-examples": 16}})}}
    return Message(RecordDict(reply), reply_to=message)

@server.main()
def main(grid, context):
    times = []
    strategy = FedAvg(fraction_evaluate=0, min_train_nodes={sites}, min_available_nodes={sites})
    first = ArrayRecord([np.random.default_rng(0).normal(size={weights}).astype("float32")])
    result = strategy.start(
        grid, first, num_rounds={rounds}, evaluate_fn=lambda *_: times.append(time.time())
    )
    assert len(result.train_metrics_clientapp) == {rounds}
    with open({out!r}, "w") as file:
        json.dump(times[1:], file)
"""
WEIGHTS = {"tiny": 30, "45 MB": 11_250_000}


def run(venv, model, sites, rounds):
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        folder, address, closed = Path(scratch), free_address(), free_address()
        (app := folder / "app").mkdir()
        out = folder / "times.json"
        (app / "pyproject.toml").write_text(PROJECT)
        (app / "rounds.py").write_text(
            APP.format(sites=sites, rounds=rounds, weights=WEIGHTS[model], out=str(out))
        )
        (folder / "config.toml").write_text(
            f'[superlink.own]\naddress = "{address}"\ninsecure = true\n'
        )
        environment = os.environ | {
            "PATH": f"{venv / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "PYTHONDONTWRITEBYTECODE": "",
            "FLWR_HOME": scratch,
            "FLWR_TELEMETRY_ENABLED": "0",
            "FLWR_DISABLE_UPDATE_CHECK": "1",
            "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
            "FLWR_SUPERGRID_API_URL": f"http://{closed}",
            "FLWR_SUPERGRID_ADDRESS": closed,
        }
        log = stack.enter_context((folder / "log").open("w"))

        def start(*words):
            process = subprocess.Popen(words, env=environment, stdout=log, stderr=log, cwd=folder)
            stack.callback(stop, process)
            return process

        def binding(where):
            return "--insecure", "--host=127.0.0.1", f"--port={where.split(':')[1]}"

        link = start("flower-superlink", *binding(address))
        wait_for(address)
        for _ in range(sites):
            start("flower-supernode", f"--superlink={address}", *binding(free_address()))
        job, peak = start("flwr", "run", app, "own", "--stream"), 0
        while job.poll() is None:
            peak = max(peak, resident_mib(link.pid))
            time.sleep(0.1)
        if not out.exists():
            raise SystemExit(f"Flower did not finish:\n{(folder / 'log').read_text()[-3000:]}")
        return Run(np.diff(json.loads(out.read_text())).tolist(), [], peak)


def resident_mib(pid):
    """Its coordinator is the SuperLink and the processes under it."""
    total = 0
    for process in (root := psutil.Process(pid), *root.children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total / 2**20


def wait_for(address):
    host, port = address.split(":")
    for _ in range(600):
        with suppress(OSError), socket.create_connection((host, int(port))):
            return
        time.sleep(0.1)
    raise SystemExit("Flower's SuperLink did not start.")


def stop(process):
    with suppress(psutil.Error):
        for each in (root := psutil.Process(process.pid), *root.children(recursive=True)):
            with suppress(psutil.Error):
                each.send_signal(signal.SIGKILL)
    process.wait()
