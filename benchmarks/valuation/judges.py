"""Honest and lying judges. Exits 1 if 5% or more of honest ones are flagged.

python benchmarks/valuation/judges.py DATA_FOLDER [FIRST_SEED RUNS]

Each run draws new test patients and new noise for the heads. A liar takes half, or all, of
every other site's gain for itself. Nothing is trained. The heart clinics have few judges, and so
get five times as many runs.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
from stroke_heads import KEYS

from safe_tui.simulation.running import play_plan
from safe_tui.simulation.scenario import Source, prepare
from safe_tui.steps.heads import Heads
from safe_tui.steps.judge import Judge
from safe_tui.study.file import chosen_keys
from safe_tui.valuation.cross_check import cross_checks
from safe_tui.valuation.opinions import Panel

HEART = "data.label=num", "data.classes={healthy=[0], disease=[1,2,3,4]}", "data.missing.chol=0"
EMPTY = {"auroc": 0, "accuracy": 0.6, "brier": 0}
"""About what is worth nothing, in the sum of the values."""


def cases(folder):
    clinics = sorted((folder / "heart-disease").glob("*.csv"))
    for metric in EMPTY:
        yield f"4 heart clinics, {metric}", Source(clinics, "sites"), HEART, metric, 5
        for sites in (5, 12):
            trial = Source([folder / "ist" / "ist.csv.gz"], "sites", sites, "HOSPNUM")
            yield f"{sites} stroke hospitals, {metric}", trial, KEYS, metric, 1


def lie(opinion, place, metric, part):
    values = np.array(opinion.per_site.values)
    taken = np.maximum(values - EMPTY[metric] / len(values), 0) * part
    values += (np.arange(len(values)) == place) * taken.sum() - taken
    return opinion.model_copy(
        update={"per_site": opinion.per_site.model_copy(update={"values": tuple(values)})}
    )


def flagged(opinions, places):
    checks = cross_checks(Panel(opinions), places, "site", np.full(len(places), 1 / len(places)))
    return {each.judge for each in checks if each.is_above}


def main(folder, first=0, runs=20):
    worst = 0
    for name, source, keys, metric, times in cases(folder):
        judges, honest, caught = 0, 0, {0.5: 0, 1: 0}
        for seed in range(first, first + runs * times):
            given = f"training.seed={seed}", f"valuation.metric={metric}", "valuation.judges=sites"
            scenario = prepare(source, chosen_keys(None, None, [*keys, *given]))
            study, places = scenario.study, {site: n for n, site in enumerate(scenario.sites)}
            reports = play_plan(scenario, [Heads(study), Judge(study)]).reports
            opinions = {site: report.opinion for site, report in reports.items()}
            judges, honest = judges + len(opinions), honest + len(flagged(opinions, places))
            for site, part in product(opinions, caught):
                false = lie(opinions[site], places[site], metric, part)
                caught[part] += site in flagged(opinions | {site: false}, places)
        liars = f"{caught[0.5]} that take half, {caught[1]} that take all"
        print(f"{name}: of {judges} judges, flagged {honest} honest, {liars}", flush=True)
        worst = max(worst, honest / judges)
    return int(worst >= 0.05)


if __name__ == "__main__":
    arguments = sys.argv[1:]
    sys.exit(main(Path(arguments[0]), *map(int, arguments[1:])) if arguments else __doc__)
