"""How often a reader of one site's head finds a patient who died there.

    python benchmarks/who_is_found.py ist.csv.gz [--sites N] [--distilled-sites N]

Sites are drawn from the stroke trial, and make their heads with the product's own code. The reader
has reference patients, and knows the site's size and how many died. It makes heads of reference
sites in the same way, and then ranks all the trial's dead by how well they explain the site's
head. Each cell is the best of three readers. The noise follows no seed.
"""

import argparse
import os
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from safe_tui.learning.networks import features, first_weights
from safe_tui.simulation.scenario import Source, prepare
from safe_tui.steps.heads import Heads
from safe_tui.steps.step import FIRST_MODEL, Work
from safe_tui.study.file import chosen_keys

STROKE = (
    "data.label=OCCODE",
    "data.classes={alive=[2,3,4], dead=[1]}",
    "data.columns=RDELAY,RCONSC,SEX,AGE,RSLEEP,RATRIAL,RCT,RVISINF,RHEP24,RASP3,RSBP,"
    "RDEF1,RDEF2,RDEF3,RDEF4,RDEF5,RDEF6,RDEF7,RDEF8,STYPE",
    "valuation.metric=auroc",
)
SITES = (10, 1), (100, 1), (100, 10), (400, 40)  # rows, and how many of them died
_FOLDS = 5


def heads_of(study, first, pool, rows, died, count, rng):
    """The heads of so many sites, each as a unit vector, and each site's dead among all of them."""
    alive, dead = (np.flatnonzero(pool.labels == code) for code in (0, 1))
    heads, members = [], [rng.choice(len(dead), died, replace=False) for _ in range(count)]
    for each in members:
        data = pool.take(np.append(rng.choice(alive, rows - died, replace=False), dead[each]))
        weight = Heads(study).make(Work("site", data, 1, {FIRST_MODEL: first}))["weight"]
        heads.append(weight[1] - weight[0])
    return heads / np.linalg.norm(heads, axis=1, keepdims=True), np.array(members)


def readings(heads, known_heads, known_dead, candidates):
    """Each reader's scores, as (heads, candidates). `known_dead` is (sites, dead, features)."""
    middle, centre = known_heads.mean(axis=0), candidates.mean(axis=0)
    heads, known_heads, candidates = heads - middle, known_heads - middle, candidates - centre
    # How much more risk this head gives the candidate than reference heads do.
    yield heads @ candidates.T / (known_heads @ candidates.T).std(axis=0)

    # A Gaussian likelihood ratio. A patient moves a head along their features, or by a fitted map.
    known = (known_dead - centre).sum(axis=1)
    along = np.eye(len(centre)) * (known * known_heads).sum() / np.square(known).sum()
    fitted = along + _solved(known.T @ known, known.T @ (known_heads - known @ along), 1)
    for effect in along, fitted:
        rest = known_heads - known @ effect if known_dead.shape[1] == 1 else known_heads
        shifts = candidates @ effect
        pulls = _solved(np.cov(rest.T), shifts.T, 0.05)
        yield heads @ pulls - (shifts.T * pulls).sum(axis=0) / 2


def _solved(matrix, right, ridge):
    return np.linalg.solve(matrix + ridge * matrix.diagonal().mean() * np.eye(len(matrix)), right)


def found(heads, members, candidates):
    """The part of the sites' dead that the best reader puts in its top 1%."""
    folds, hits = np.arange(len(heads)) % _FOLDS, []
    for fold in range(_FOLDS):
        read, known = folds == fold, folds != fold
        scores = np.array(
            list(readings(heads[read], heads[known], candidates[members[known]], candidates))
        )
        own = np.take_along_axis(scores, members[None, read], axis=2)
        hits.append((own >= np.quantile(scores, 0.99, axis=2, keepdims=True)).mean(axis=(1, 2)))
    return np.mean(hits, axis=0).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sites", type=int, default=1000, help="for each cell of private heads")
    parser.add_argument("--distilled-sites", type=int, default=100)
    options, rng = parser.parse_args(), np.random.default_rng(0)

    keys = chosen_keys(None, None, STROKE)
    scenario = prepare(Source([options.data], "iid", sites=2, most_test_rows=2000), keys)
    first, (one, other) = first_weights(scenario.study), scenario.sites.values()
    pool = type(one)(np.vstack([one.inputs, other.inputs]), np.append(one.labels, other.labels))
    columns = {
        "Exact (`distilled`)": (
            scenario.changed("valuation", method="distilled").study,
            options.distilled_sites,
        ),
        "Epsilon 8": (scenario.study, options.sites),
        "Epsilon 3": (scenario.changed("heads", epsilon=3.0).study, options.sites),
    }
    print(f"Found in the top 1% of {pool.labels.sum():,} patients who died\n")
    print(f"| Site | {' | '.join(columns)} |\n|{' --- |' * (1 + len(columns))}")
    for rows, died in SITES:
        cells = []
        for study, count in columns.values():
            candidates = features(study, first, pool.inputs[pool.labels == 1], for_head=True)
            cells.append(found(*heads_of(study, first, pool, rows, died, count, rng), candidates))
        figures = " | ".join(f"{each:.0%}" for each in cells)
        print(f"| {rows} rows, {died} died | {figures} |", flush=True)


if __name__ == "__main__":
    main()
