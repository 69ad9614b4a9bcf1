"""Exact values per patient against plain enumeration, in one run with 2 workers.

python benchmarks/valuation/per_patient.py ../shared/games/stroke.npz
"""

import os
import sys
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from safe_tui.valuation import Game, value

SITES, REPEATS = 24, 3


def seconds(game, **options):
    started = time.perf_counter()
    assert value(game, metric="accuracy", engine="enumerate", workers=2, **options).exact
    return time.perf_counter() - started


def main(file):
    whole = Game.load(file).first(SITES)
    sizes = np.geomspace(20, 2000, SITES).round()
    game = Game(whole.probabilities, whole.labels, patients=sizes)
    seconds(game.first(18))  # compiles the kernels
    times = [(seconds(game), seconds(game, per="patient")) for _ in range(REPEATS)]
    plain, weighted = np.median(times, axis=0)
    print(f"{SITES} sites, load {os.getloadavg()[0]:.1f}: per site {plain:.2f} s")
    print(f"Per patient {weighted:.2f} s, which is {weighted / plain:.1f} times (target: 5)")


if __name__ == "__main__":
    main(sys.argv[1])
