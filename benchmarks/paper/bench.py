"""Where the data and the results are. A result that is saved is not measured again."""

import hashlib
import json
import sys
from dataclasses import dataclass
from pathlib import Path

from cases import CASES

from safe_tui.files import write_atomically
from safe_tui.simulation.experiment import Experiment


@dataclass(frozen=True)
class Bench:
    data: Path
    out: Path
    workers: int | None

    @property
    def checkpoints(self):
        return self.out / "checkpoints"

    def scenario(self, case, split, *settings, **source):
        return CASES[case].scenario(self.data, self.out, split, *settings, **source)

    def saved(self, measure, case, split, *settings):
        """`measure(bench, case, split, *settings)`, which gives something that JSON can hold."""
        key = hashlib.sha256(repr((CASES[case], settings)).encode()).hexdigest()[:12]
        file = self.out / "results" / f"{measure.__name__}-{case}-{split}-{key}.json"
        if not file.exists():
            print(measure.__name__, case, split, *settings, file=sys.stderr, flush=True)
            result = json.dumps(measure(self, case, split, *settings))
            file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(file, result.encode())
        return json.loads(file.read_text())


def simulated(bench, case, split, *settings, **options):
    """What `safe simulate --json` prints."""
    scenario = bench.scenario(case, split, *settings)
    experiment = Experiment(scenario, workers=bench.workers, work_dir=bench.checkpoints, **options)
    return {"split": split, **experiment.run()}


def retrained(bench, case, split, *settings):
    return simulated(bench, case, split, *settings, retrain=True)


def retrained_once(bench, case, split, *settings):
    return simulated(bench, case, split, *settings, retrain=True, floor=False)


def table(title, headings, rows):
    """In Markdown, as the docs have it."""
    lines = (headings, ["---"] * len(headings), *rows)
    print(f"\n{title}\n", *(f"| {' | '.join(map(str, line))} |" for line in lines), sep="\n")
    sys.stdout.flush()
