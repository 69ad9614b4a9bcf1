"""The shares against retraining, for a study of survival and one of a number.

python benchmarks/valuation/fidelity.py DATA_FOLDER [SETTING]...

Each seed draws the partners, and Arizona's test patients. Private heads get new noise several times
for each. A share is a value over the sum of the values, as in `safe simulate --retrain`.
"""

import os
import sys
from collections import defaultdict
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np

from safe_tui.simulation.comparing import Fidelity
from safe_tui.simulation.retraining import Retraining
from safe_tui.simulation.running import play_plan
from safe_tui.simulation.scenario import Source, prepare
from safe_tui.steps import plan
from safe_tui.steps.heads import Heads
from safe_tui.steps.lineup import Lineup
from safe_tui.study.file import chosen_keys
from safe_tui.valuation import value

SEEDS, NOISES = 5, 6
CASES = {
    "TCGA-BRCA": (
        ("tcga-brca/brca.csv", None, "region"),
        ("data.label=E", "data.time=T", "data.split=fold", "model.ridge=0.01"),
    ),
    "Arizona": (("arizona/azpro.csv", 8, "hospital"), ("data.label=los", "data.outcome=number")),
}


def values_of(scenario, method):
    scenario = scenario.changed("valuation", method=method)
    study = scenario.study
    played = play_plan(scenario, plan(study) if method == "paper" else [Heads(study)])
    lineup = Lineup(study, played.published[Heads(study).base], played.heads, scenario.patients)
    rules = {"partners": study.partners, "seed": study.training.seed, "workers": 1}
    return [site.value for site in value(lineup.play(scenario.test), **rules).sites]


def measure(source, settings):
    found = defaultdict(list)
    for seed in range(SEEDS):
        keys = chosen_keys(
            None, None, ["model.kind=regression", *settings, f"training.seed={seed}"]
        )
        scenario = prepare(source, keys)
        (retrained,) = Retraining(scenario, [seed], None).run(workers=1)
        truth = [site.value for site in retrained.valuation.sites]
        found["Retraining"].append(Fidelity.of(truth, truth))
        for method in [*["private"] * NOISES, "distilled", "paper"]:
            found[f"`{method}`"].append(Fidelity.of(values_of(scenario, method), truth))
        found["By size"].append(Fidelity.of([*scenario.rows.values()], truth))
        found["Equal split"].append(Fidelity.of([1] * len(truth), truth))
    return scenario, found


def main(folder, *settings):
    for name, ((file, sites, column), own) in CASES.items():
        source = Source([Path(folder) / file], "sites", sites, column)
        scenario, found = measure(source, [*own, *settings])
        print(f"\n{name}: {scenario.rows} train, and {scenario.test_rows} rows are the test set")
        print(f"| Mean share, in % | {' | '.join(scenario.sites)} | Worst error | Pearson |")
        for method, runs in found.items():
            runs = [run for run in runs if run.shares]
            shares = " | ".join(f"{s:.0%}"[:-1] for s in np.mean([r.shares for r in runs], axis=0))
            errors = [run.worst_share_error for run in runs]
            spread = f"{np.mean(errors):.1f} ({min(errors):.1f} to {max(errors):.1f})"
            pearson = [run.pearson for run in runs if run.pearson is not None]
            mean = f"{np.mean(pearson):.2f}" if pearson else ""
            lost = len(found[method]) - len(runs)
            print(
                f"| {method} | {shares} | {spread} | {mean} |", f"{lost} had no gain" * (lost > 0)
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
