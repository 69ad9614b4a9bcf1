"""Keeps what this release stores and promises in tests/releases/VERSION, for later ones to honour.

Run it once for each release, from the root of the clone: python -m scripts.keep_release
"""

import json
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from institution_agent.home import AgentHome
from safe_tui.trust.vault import Vault
from tests.releases import surface

SETTINGS = ("training.rounds=2", "model.hidden=4", "privacy.epsilon=8")
NOT_STORED = shutil.ignore_patterns("*.log", "lock", "progress.json", "commands.db*", "*.html")


def run(module, *words):
    command = [sys.executable, "-m", module, *map(str, words)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def keep(made, kept):
    shutil.copytree(made / "coordinator", kept / "coordinator", ignore=NOT_STORED)
    shutil.copytree(made / "sites" / "site-1", kept / "site", ignore=NOT_STORED)
    shutil.copytree(made / "bundle", kept / "bundle")
    for home, name in (("coordinator", "test.csv"), ("site", "site.csv")):
        manifest = json.loads((file := kept / home / "home.json").read_text())
        shutil.copy(manifest["data"], kept / name)
        file.write_text(json.dumps(manifest | {"data": name, "invite": None}, indent=2) + "\n")
    status = json.loads(run("coordinator", "status", made / "coordinator", "--json"))
    del status["results"]  # a path
    (kept / "status.json").write_text(json.dumps(status, indent=2) + "\n")
    (kept / "interface.txt").write_text("\n".join(surface.interface()) + "\n")
    # On a copy, since reading a home can leave files in it.
    answers = surface.answers(shutil.copytree(kept, made / "copy"))
    (kept / "answers.txt").write_text("\n".join(answers) + "\n")
    keys = AgentHome(kept / "site").load_keys()
    Vault.holding(keys, surface.PASSPHRASE).save(kept / "locked-keys.json")
    for format in surface.FORMATS:
        (kept / f"signed-{format}.txt").write_text("\n".join(surface.signed(format)) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        settings = (f"--set={each}" for each in SETTINGS)
        run("safe_tui", "demo", "--headless", "--sites=3", "--out", scratch, *settings)
        keep(Path(scratch), Path("tests", "releases", version("safe-tui")))
