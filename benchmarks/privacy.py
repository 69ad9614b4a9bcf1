"""What differential privacy costs on the stroke trial: AUROC, and the ranking of the sites.

    python benchmarks/privacy.py ist.csv.gz [--site-column HOSPNUM|COUNTRY] [--runs N]

Each run draws its own test set. A study without privacy gives that run's ranking, and every other
study of the run, under another seed, is compared with it. The noise follows no seed, so the
figures differ a little each time.
"""

import argparse
import os
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from scipy.stats import spearmanr

from safe_tui import valuation
from safe_tui.simulation.running import run_study
from safe_tui.simulation.scenario import Source, prepare
from safe_tui.study.file import build_study, chosen_keys

STROKE = (
    "data.label=OCCODE",
    "data.classes={independent=[3,4], dead_or_dependent=[1,2]}",
    "data.columns=RDELAY,RCONSC,SEX,AGE,RSLEEP,RATRIAL,RCT,RVISINF,RHEP24,RASP3,RSBP,"
    "RDEF1,RDEF2,RDEF3,RDEF4,RDEF5,RDEF6,RDEF7,RDEF8,STYPE",
)
EPSILONS = (None, 1000, 8, 3, 1, 0.5)
METRICS = ("accuracy", "auroc")
OTHER_SEED = 1000


def stroke(file, column, sites, seed):
    keys = chosen_keys(None, None, [*STROKE, f"training.seed={seed}"])
    return prepare(Source([file], "sites", sites=sites, site_column=column), keys)


def redrafted(scenario, *settings):
    """The same rows. Unlike `Scenario.changed`, the defaults follow the new settings."""
    kept = {"sites": scenario.study.sites, "data": scenario.study.data}
    return replace(scenario, study=build_study(kept | chosen_keys(None, None, settings), "--set"))


def measure(scenario, *settings):
    """The two AUROCs, and the sites' values under each metric."""
    # A private head is fitted to the labels, so that is the method to compare it with.
    scenario = redrafted(scenario, "valuation.method=paper", "valuation.workers=1", *settings)
    outcome = run_study(scenario)
    values = [valuation.value(outcome.game, metric=metric, workers=1) for metric in METRICS]
    aurocs = outcome.federated.auroc, outcome.ensemble.auroc
    return aurocs, [[site.value for site in each.sites] for each in values]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--site-column", default="HOSPNUM")
    parser.add_argument("--sites", type=int, default=10)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()

    found = defaultdict(list)
    for run in range(options.runs):
        scenario = stroke(options.data, options.site_column, options.sites, run)
        _, reference = measure(scenario, f"training.seed={run}", *options.set)
        for epsilon in EPSILONS:
            private = [f"privacy.epsilon={epsilon}"] if epsilon else []
            seed = f"training.seed={run + OTHER_SEED}"
            aurocs, values = measure(scenario, seed, *private, *options.set)
            pairs = zip(values, reference, strict=True)
            found[epsilon].append([*aurocs, *(spearmanr(*pair).statistic for pair in pairs)])

    rows = sorted(scenario.rows.values())
    print(f"Sites of {rows} rows; {len(scenario.test.labels)} test rows; mean ± deviation.\n")
    print("| Epsilon | Federated | Ensemble | Ranking by accuracy | Ranking by AUROC |")
    print("| --- | --- | --- | --- | --- |")
    for epsilon, runs in found.items():
        columns = zip(np.transpose(runs), (3, 3, 2, 2), strict=True)
        cells = (f"{each.mean():.{n}f} ± {each.std(ddof=1):.{n}f}" for each, n in columns)
        print(f"| {epsilon or 'None'} | {' | '.join(cells)} |")
    print(f"\n{time.process_time():.0f} s of CPU time.")


if __name__ == "__main__":
    main()
