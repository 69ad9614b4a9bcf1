"""How often a default study flags honest hospitals. Exits 1 if 5% or more are called harmful.

python benchmarks/valuation/honest_sites.py ist.csv.gz [FIRST_SEED RUNS]

Each run draws new test patients from the 30 largest stroke hospitals, and new noise for the heads.
"""

import sys
from collections import Counter
from pathlib import Path

from stroke_heads import lineup_of, scenario_of

SITES = 30


def main(trial, first=0, runs=20):
    flagged = Counter()
    for seed in range(first, first + runs):
        scenario, reports = scenario_of(trial, SITES, seed), []
        lineup = lineup_of(scenario)
        found = lineup.assess(lineup.play(scenario.test), on_progress=reports.append, workers=1)
        valuation = found.valuation
        assert valuation.metric == "auroc" and all(site.fraction for site in valuation.sites)
        own = Counter(flag.kind for site in found.sites for flag in site.flags)
        flagged += own
        print(
            f"Seed {seed}: AUROC {found.score:.3f} on {reports[-1].total:,} pairs of "
            f"{len(scenario.test.labels):,} rows, {len(reports)} progress reports, {dict(own)}",
            flush=True,
        )
    for kind in ("harmful", "marginal", "weak-alone", "near-copy"):
        print(f"{kind}: {flagged[kind]} of {SITES * runs}, {flagged[kind] / SITES / runs:.1%}")
    return int(flagged["harmful"] >= 0.05 * SITES * runs)


if __name__ == "__main__":
    arguments = sys.argv[1:]
    sys.exit(main(Path(arguments[0]), *map(int, arguments[1:])) if arguments else __doc__)
