"""What a site gains by training on the test rows, which it could do by not showing them.

python benchmarks/overlap.py TABLES IMAGES.npz

TABLES is a folder with test.csv, and north.csv, south.csv and west.csv for three sites. The images
are dealt to three sites of 200, beside 200 test images. North then adds every test row to its own.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from safe_tui.data import Dataset
from safe_tui.simulation.running import run_study
from safe_tui.simulation.scenario import Source, prepare

RUNS = 10


def keeping_test_rows(scenario):
    (name, own), test = next(iter(scenario.sites.items())), scenario.test
    both = Dataset(
        np.concatenate([own.inputs[:], test.inputs[:]]), np.append(own.labels, test.labels)
    )
    return replace(scenario, sites={**scenario.sites, name: both})


def first_share(scenario):
    return 100 * run_study(scenario, workers=1).assessment.sites[0].share


def main(tables, images):
    files = [tables / f"{site}.csv" for site in ("north", "south", "west")]
    sources = {
        "Table": Source(files, "sites", test=tables / "test.csv"),
        "Images": Source([images], "iid", 3, most_rows=600, most_test_rows=200),
    }
    print("| Data | North's share, in % | With the test rows |")
    for name, source in sources.items():
        shares = []
        for seed in range(RUNS):
            # The heads are blind, so more rounds would change no share.
            scenario = prepare(source, {"training": {"seed": seed, "rounds": 1}})
            shares.append([first_share(scenario), first_share(keeping_test_rows(scenario))])
        errors = np.std(shares, axis=0, ddof=1) / np.sqrt(RUNS)
        cells = zip(np.mean(shares, axis=0), errors, strict=True)
        print(f"| {name} |", *(f"{mean:.1f} ± {error:.1f} |" for mean, error in cells), flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
