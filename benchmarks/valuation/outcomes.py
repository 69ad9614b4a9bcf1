"""The C-index against AUROC, and squared error against the Brier score. Exits 1 past twice.

python benchmarks/valuation/outcomes.py

Both games of a pair have the same 30 heads and the same rows. Times are the CPU time of one worker,
the least of a few turns that the two metrics take in alternation. Where most rows have the event,
the same rows hold far more comparable pairs than pairs of a case and a control. Those games are
shown, and are held to the target pair for pair.
"""

import os
import sys
import time

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

from safe_tui.valuation import Game, assess, value
from safe_tui.valuation.solving import prepare

SITES, MOST = 30, 2


def heads_and_truth(rows, events):
    """The scores of heads whose ensemble has a C-index near 0.7, the times and the events."""
    random = np.random.default_rng(0)
    frailty = random.normal(size=rows)
    scores = 0.5 * frailty + 0.5 * random.normal(size=(SITES, rows))
    due, end = random.exponential(np.exp(-frailty)), random.exponential(1, rows)
    end *= np.quantile(due / end, events)
    return scores, np.minimum(due, end), due <= end


def cpu_seconds():
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def ratio_of(what, turns, solve, *games, **rules):
    seconds = np.full(2, np.inf)
    for _ in range(turns):
        for at, (game, metric) in enumerate(games):
            started = cpu_seconds()
            found = solve(game, metric=metric, workers=1, **rules)
            seconds[at] = min(seconds[at], cpu_seconds() - started)
            assert getattr(found, "valuation", found).exact
    ratio = seconds[1] / seconds[0]
    print(f"| {what} | {seconds[0]:.3f} s | {seconds[1]:.3f} s | {ratio:.2f} |", flush=True)
    return ratio


def of_pairs(rows, events, partners, solve=value):
    scores, times, labels = heads_and_truth(rows, events)
    risks = 1 / (1 + np.exp(-scores))
    chances = np.stack([1 - risks, risks], axis=2)
    games = (Game(chances, labels), "auroc"), (Game(chances, labels, times=times), "c-index")
    theirs, ours = (prepare(*each, partners).n_pairs for each in games)
    what = f"`{solve.__name__}`, {rows:,} rows, {events:.0%} events, {partners} partners"
    ratio = ratio_of(f"{what}: {theirs:,} and {ours:,} pairs", 1, solve, *games, partners=partners)
    return ratio <= MOST * (ours / theirs if events > 0.5 else 1)


def of_squares(rows, weights, solve=value):
    scores, times, labels = heads_and_truth(rows, 0.5)
    risks = 1 / (1 + np.exp(-scores))
    classes = Game(np.stack([1 - risks, risks], axis=2), labels, weights=weights)
    numbers = Game.of_numbers(scores, -np.log(times), weights=weights)
    what = f"`{solve.__name__}`, {rows:,} rows, {'equal' if weights is None else 'unequal'} weights"
    return ratio_of(what, 5, solve, (classes, "brier"), (numbers, "squared-error")) <= MOST


def main():
    chances = np.random.default_rng(0).dirichlet([1, 1], (15, 400))
    warm = Game(chances, np.arange(400) % 2, times=np.arange(400), patients=[9] * 15)
    assess(warm, partners="all", workers=1)  # so that no row pays for loading the kernels
    print("| Game | AUROC | C-index | Ratio |")
    met = [of_pairs(1000, events, 100) for events in (0.15, 0.5, 0.8)]
    met += [of_pairs(300, events, "all") for events in (0.15, 0.5, 0.8)]
    met.append(of_pairs(1000, 0.15, 100, assess))
    print("| Game | Brier score | Squared error | Ratio |")
    sizes = np.geomspace(50, 5000, SITES)
    met += [of_squares(rows, weights) for rows in (1000, 100_000) for weights in (None, sizes)]
    met.append(of_squares(1000, sizes, assess))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
