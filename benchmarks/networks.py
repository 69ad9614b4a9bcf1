"""The networks under default settings against a pooled fit, for a number and for survival.

    python benchmarks/networks.py DATA_FOLDER [--seeds N]

The folder holds arizona/azpro.csv and tcga-brca/brca.csv. The pooled fit is that of statsmodels on
all sites' training rows: least squares, or Cox's model with a ridge of 0.01.
"""

import argparse
import os
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import statsmodels.api as sm

from safe_tui.findings import Doubt
from safe_tui.learning.measuring import central_performance
from safe_tui.outcomes import outcome_of
from safe_tui.simulation.running import play_plan
from safe_tui.simulation.scenario import Source, prepare
from safe_tui.steps.step import MODEL
from safe_tui.steps.train import Train
from safe_tui.study.file import chosen_keys

CASES = {
    "Arizona": ("arizona/azpro.csv", "hospital", 17, ("data.label=los", "data.outcome=number")),
    "TCGA-BRCA": (
        "tcga-brca/brca.csv",
        "region",
        6,
        ("data.label=E", "data.time=T", "data.split=fold"),
    ),
}


def pooled_scores(scenario):
    inputs = np.concatenate([each.inputs for each in scenario.sites.values()]).astype(float)
    labels = np.concatenate([each.labels for each in scenario.sites.values()])
    varies, test = inputs.std(axis=0) > 0, scenario.test
    inputs, new = inputs[:, varies], test.inputs[:, varies].astype(float)
    if scenario.study.data.time:
        fit = sm.PHReg(labels[:, 0], inputs, labels[:, 1]).fit_regularized(alpha=0.01, L1_wt=0)
        output = np.exp(-0.1 * np.exp(new @ fit.params))
    else:
        output = sm.OLS(labels, sm.add_constant(inputs)).fit().predict(sm.add_constant(new))
    return outcome_of(scenario.study.data).score(output[:, None], test.labels)


def measures_of(scenario, seed):
    scenario = scenario.changed("training", seed=seed)
    study = scenario.study
    model = play_plan(scenario, [Train(study)]).published[MODEL]
    found = central_performance(study, model, scenario.test).overall
    measures = outcome_of(study.data).evaluation(study.report).measures(found)
    return {each.title: each.figure for each in measures}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name, (file, column, sites, settings) in CASES.items():
        source = Source([options.data / file], "sites", sites=sites, site_column=column)
        for kind in ("mlp", "linear"):
            keys = chosen_keys(None, None, [*settings, f"model.kind={kind}"])
            scenario = prepare(source, keys, allowed=list(Doubt))
            runs = [measures_of(scenario, seed) for seed in range(options.seeds)]
            means = (f"{title} {np.mean([run[title] for run in runs]):.3f}" for title in runs[0])
            print(f"{name}, {len(scenario.sites)} sites, {kind}: {', '.join(means)}", flush=True)
        print(f"{name}, pooled: {pooled_scores(scenario).describe()}", flush=True)


if __name__ == "__main__":
    main()
