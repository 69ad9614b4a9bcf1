"""Choosing a better way of valuing, confirming it, and what cheating on it pays."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from bench import DISTILLED, retrained, retrained_once, table
from candidates import candidates, scaled, values_of
from cases import UNEVEN

from safe_tui.cli.comparison import METHODS
from safe_tui.learning.distilling import TEMPERATURE
from safe_tui.learning.heads import fit_head
from safe_tui.learning.networks import features
from safe_tui.simulation.comparing import Fidelity, shares_of_total
from safe_tui.simulation.running import play_plan, run_study
from safe_tui.steps.train import Train

# Seeds, each with its rounds: what a small site learns alone depends on how long the study is.
CHOOSING = {"digits": {0: 5, 1: 10, 2: 20}, "mnist-mlp": {0: 5, 1: 10, 2: 20}}
CONFIRMING = {"pneumonia": {10: 5, 12: 10, 14: 20}, "stroke": {10: 5, 12: 10, 14: 20}}


def choose(bench):
    runs = list(_runs(bench, CHOOSING, retrained_once))
    for run in runs:
        run.values.update(bench.saved(tried, run.case, run.split, *run.settings))
    _tables("Choosing", runs)


def confirm(bench):
    _tables("Confirming", list(_runs(bench, CONFIRMING, retrained)))


def tried(bench, case, split, *settings):
    scenario = bench.scenario(case, split, *settings)
    played = play_plan(scenario, [Train(scenario.study)], bench.checkpoints)
    return candidates(scenario, *played.published.values())


class Run(NamedTuple):
    case: str
    split: str
    settings: tuple[str, ...]
    answer: dict
    values: dict[str, list[float]]

    def fidelity(self, method, against=None):
        truth = [site["value"] for site in self.answer["retrained"]["sites"]]
        return Fidelity.of(self.values[method], self.values[against] if against else truth)


def _runs(bench, plan, measure):
    for case, split in product(plan, UNEVEN):
        for seed, rounds in plan[case].items():
            settings = f"training.seed={seed}", f"training.rounds={rounds}"
            answer = bench.saved(measure, case, split, *DISTILLED, *settings)
            values = {METHODS[each["method"]]: each["values"] for each in answer["comparison"]}
            del values[METHODS["leave-one-out"]]  # it often has no positive total to share
            yield Run(case, split, settings, answer, values)


def _tables(title, runs):
    cases, floor = list(dict.fromkeys(run.case for run in runs)), METHODS["another-seed"]
    has_floor = floor in runs[0].values

    def error(method, split=None, case=None, against=None):
        chosen = (r for r in runs if split in (None, r.split) and case in (None, r.case))
        return np.mean([run.fidelity(method, against).worst_share_error for run in chosen])

    def line(method):
        yield method
        for split in UNEVEN:
            yield " / ".join(f"{error(method, split, case):.1f}" for case in cases)
        yield " / ".join(f"{error(method, case=case):.2f}" for case in cases)
        yield f"{error(method):.2f}"
        if has_floor:
            yield "" if method == floor else f"{error(method, against=floor):.2f}"
        pearsons = [run.fidelity(method).pearson for run in runs]
        yield f"{np.mean([each or 0 for each in pearsons]):.2f}" if any(pearsons) else ""

    headings = ["Method", *UNEVEN, "Means", "Mean", *["Other seed"] * has_floor, "Pearson"]
    table(f"{title}: worst share error on {' / '.join(cases)}", headings, map(line, runs[0].values))
    ours, paper = METHODS["safe"], METHODS["safe-paper"]
    worst = max(error(ours, *each) - error(paper, *each) for each in product(UNEVEN, cases))
    print(
        f"\nA cut of {1 - error(ours) / error(paper):.1%}; on the worst split {worst:+.2f} points"
    )

    def summary(case):
        answers = [run.answer for run in runs if run.case == case]
        yield case
        for whose in ("federated", "ensemble"):
            yield f"{np.mean([each['scores'][whose]['accuracy'] for each in answers]):.1%}"
        sites = [site for each in answers for site in each["assessment"]["sites"]]
        copies = sum(any("copy" in flag["kind"] for flag in site["flags"]) for site in sites)
        yield f"{copies} of {len(sites)}"

    headings = ["Data", "Federated", "Ensemble", "Honest sites flagged as copies"]
    table(f"{title}: distilled heads", headings, map(summary, cases))


def cheated(bench, case, split, *settings):
    """For each cheat and each site: its share as the only cheat, less its honest one."""
    scenario = bench.scenario(case, split, *settings)
    lineup = run_study(scenario, work_dir=bench.checkpoints, workers=1).lineup
    heads, rows = list(lineup.heads.values()), np.array(list(lineup.rows.values()))
    tested = features(scenario.study, lineup.model, scenario.test.inputs)
    is_weighted = scenario.study.votes_by_size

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
        fitted = fit_head(scenario.study, lineup.model, data, site, scenario.study.training.rounds)
        swapped = [fitted if mine else h for h, mine in zip(heads, own, strict=True)]
        for cheat, found in {
            "Its vote counts twice its rows": shares(heads, rows * (1 + own)),
            "It enters every row twice": shares_of_total([each.value for each in valued]),
            "It fits its head to its labels": shares(swapped, rows),
            f"It multiplies its head by {TEMPERATURE}": shares(sharper, rows),
        }.items():
            gains.setdefault(cheat, []).append(100 * (found[at] - honest[at]))
    return gains


def cheats(bench):
    rows = []
    for method in (DISTILLED, ("valuation.method=paper",)):
        run = *method, "training.seed=1", "training.rounds=10"
        found = [bench.saved(cheated, "digits", split, *run) for split in UNEVEN]
        for cheat in found[0]:
            gains = np.concatenate([each[cheat] for each in found])
            figures = (f"{each:+z.2f}" for each in (gains.mean(), gains.min(), gains.max()))
            rows.append([method[0].partition("=")[2], cheat, *figures])
    table("Points of share that a cheat gains", ["Method", "Cheat", "Mean", "Least", "Most"], rows)
