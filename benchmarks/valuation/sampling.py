"""The samplers against the exact values of a game, over ten seeds.

python benchmarks/valuation/sampling.py GAME.npz
"""

import sys

import numpy as np
from scipy.stats import spearmanr

from safe_tui.valuation import Game, value


def column(valuation, key):
    return np.array([getattr(site, key) for site in valuation.sites])


def main(path):
    game = Game.load(path)
    exact = column(value(game, engine="count"), "value")
    print(f"{len(exact)} sites, with a mean value of {exact.mean():.4f}")
    print("engine | samples | worst error | rank correlation | error bars that hold the value")
    for samples in (1_000, 100_000):
        for engine in ("stratified", "tmc"):
            runs = [value(game, engine=engine, samples=samples, seed=seed) for seed in range(10)]
            errors = np.array([abs(column(run, "value") - exact) for run in runs])
            covered = errors <= [column(run, "sampling_error") for run in runs]
            ranks = np.mean([spearmanr(column(run, "value"), exact).statistic for run in runs])
            worst = errors.max(axis=1).mean()
            print(f"{engine} | {samples:,} | {worst:.5f} | {ranks:.3f} | {covered.mean():.0%}")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
