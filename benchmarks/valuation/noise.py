"""The estimate of what private heads' noise does to shares, against real redraws of that noise.

python benchmarks/valuation/noise.py ../shared/data stroke sizes [KEY=VALUE]...
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from safe_tui.valuation.solving import prepare
from safe_tui.valuation.uncertainty import Replays

sys.path.append(str(Path(__file__).parents[1] / "paper"))
from beyond import lineup_of
from cases import CASES

DRAWS, ESTIMATES = 30, 3


def shares_of(gains):
    kept = np.maximum(gains, 0)
    return 100 * kept / kept.sum(axis=-1, keepdims=True)


def main(data, case, split, *settings):
    with tempfile.TemporaryDirectory() as out:
        scenario = CASES[case].scenario(Path(data), Path(out), split, *settings)
    rules, gains, estimates = scenario.study.valuation, [], []
    for draw in range(DRAWS):
        lineup = lineup_of(scenario)
        game = lineup.play(scenario.test)
        scorer, n = prepare(game, rules.metric), len(game.sites)
        replays = Replays(scorer, np.full(n, 1 / n), rules.baseline, draw)
        gains.append(replays.values_and_gains(scorer.players)[n:])
        if draw < ESTIMATES:
            covariance = replays.over_noise(game, lineup.noise())
            drawn = np.random.default_rng(0).multivariate_normal(gains[-1], covariance, 2000)
            estimates.append(shares_of(drawn).var(axis=0))
    real = shares_of(np.array(gains)).var(axis=0, ddof=1)
    estimate = np.mean(estimates, axis=0)
    print(case, split, *settings, "patients", list(scenario.patients.values()))
    for title, variances in ("Real", real), ("Estimate", estimate):
        each = np.sqrt(variances).round(2).tolist()
        print(f"  {title:<9}{np.sqrt(variances.mean()):.2f} points; by site {each}")


if __name__ == "__main__":
    main(*sys.argv[1:])
