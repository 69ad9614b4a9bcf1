"""Choosing a better way of valuing, confirming it, and what cheating on it pays."""

from dataclasses import replace

import numpy as np
from bench import retrained, table
from candidates import candidates, scaled, values_of
from cases import UNEVEN

from safe_tui.cli.simulate_tables import METHODS
from safe_tui.learning.distilling import TEMPERATURE
from safe_tui.learning.networks import features
from safe_tui.simulation.fidelity import Fidelity, shares_of_total
from safe_tui.simulation.running import run_study, train_study

DISTILLED = "valuation.method=distilled", "valuation.weighting=size"
# Seeds, each with its rounds: what a small site learns alone depends on how long the study is.
CHOOSING = {"digits": {0: 5, 1: 10, 2: 20}, "mnist-mlp": {0: 5, 1: 10, 2: 20}}
CONFIRMING = {"pneumonia": {10: 5, 12: 10, 14: 20}, "stroke": {10: 5, 12: 10, 14: 20}}


def choose(bench):
    _tables(bench, "Choosing", CHOOSING, with_candidates=True)


def confirm(bench):
    _tables(bench, "Confirming", CONFIRMING, with_candidates=False)


def tried(bench, case, split, *settings):
    scenario = bench.scenario(case, split, *settings)
    return candidates(scenario, *train_study(scenario, bench.checkpoints).models.values())


def _runs(seeds):
    return [
        (f"training.seed={seed}", f"training.rounds={rounds}") for seed, rounds in seeds.items()
    ]


def _tables(bench, title, plan, with_candidates):
    errors, others, gaps = {}, {}, {}  # by method, then by data set and split
    for case, seeds in plan.items():
        for split in UNEVEN:
            for run in _runs(seeds):
                found = bench.saved(retrained, case, split, *DISTILLED, *run)
                values = {METHODS[each["method"]]: each["values"] for each in found["comparison"]}
                if with_candidates:
                    values |= bench.saved(tried, case, split, *run)
                truth = [site["value"] for site in found["retrained"]["sites"]]
                for name, own in values.items():
                    fidelity = Fidelity.of(own, truth)
                    by_case = errors.setdefault(name, {}).setdefault(split, {})
                    by_case.setdefault(case, []).append(fidelity.worst_share_error)
                    again = Fidelity.of(own, values[METHODS["another-seed"]]).worst_share_error
                    others.setdefault(name, []).append((again, fidelity.pearson))
                federated, ensemble = (each["accuracy"] for each in found["scores"].values())
                gaps.setdefault(case, []).append((federated, ensemble))
    del errors[METHODS["leave-one-out"]]  # it often has no positive total, and so no shares
    rows = (
        [
            name,
            *(" / ".join(f"{np.mean(e):.1f}" for e in each.values()) for each in by_split.values()),
            f"{np.mean([list(each.values()) for each in by_split.values()]):.2f}",
            f"{np.mean([again for again, _ in others[name]]):.2f}",
            f"{np.mean([pearson or 0 for _, pearson in others[name]]):.2f}",
        ]
        for name, by_split in errors.items()
    )
    headings = ["Method", *UNEVEN, "Mean", "Against another seed", "Pearson"]
    table(f"{title}: worst share error on {' / '.join(plan)}", headings, rows)
    rows = ([case, *(f"{s:.1%}" for s in np.mean(each, axis=0))] for case, each in gaps.items())
    table(f"{title}: mean accuracy", ["Data", "Federated", "Distilled ensemble"], rows)


def cheated(bench, case, split, *settings):
    """For each cheat and each site: its share as the only cheat, less its honest one."""
    scenario = bench.scenario(case, split, *settings)
    lineup = run_study(scenario, checkpoint=bench.checkpoints, workers=1).lineup
    heads, rows = list(lineup.heads.values()), np.array(list(lineup.rows.values()))
    tested = features(scenario.study, lineup.model, scenario.test.inputs)
    is_weighted = "valuation.method=paper" not in settings

    def shares(heads, rows):
        return shares_of_total(values_of(scenario, heads, tested, rows if is_weighted else None))

    honest, gains = shares(heads, rows), {}
    for at, (site, data) in enumerate(scenario.sites.items()):
        own = np.arange(len(heads)) == at
        twice = replace(
            scenario, sites={**scenario.sites, site: data.take(np.arange(rows[at]).repeat(2))}
        )
        valued = run_study(twice, workers=1).assessment.valuation.sites
        sharper = [
            scaled(h, TEMPERATURE) if mine else h for h, mine in zip(heads, own, strict=True)
        ]
        for cheat, found in {
            "Its vote counts twice its rows": shares(heads, rows * (1 + own)),
            "It enters every row twice": shares_of_total([each.value for each in valued]),
            f"It multiplies its head by {TEMPERATURE}": shares(sharper, rows),
        }.items():
            gains.setdefault(cheat, []).append((100 * (found[at] - honest[at]), 100 * honest[at]))
    return gains


def cheats(bench):
    rows = []
    for method in (DISTILLED, ("valuation.method=paper",)):
        run = *method, "training.seed=1", "training.rounds=10"
        found = [bench.saved(cheated, "digits", split, *run) for split in ("iid", *UNEVEN)]
        for cheat in found[0]:
            gains, _ = np.concatenate([each[cheat] for each in found]).T
            figures = (f"{each:+z.2f}" for each in (gains.mean(), gains.min(), gains.max()))
            rows.append([method[0].partition("=")[2], cheat, *figures])
    table("Points of share that a cheat gains", ["Method", "Cheat", "Mean", "Least", "Most"], rows)
