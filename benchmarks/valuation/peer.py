"""shap's exact explainer on the same game: it must agree with us. Needs `pip install shap`.

python benchmarks/valuation/peer.py GAME.npz
"""

import sys

import numpy as np
import shap
from speed import timed
from threadpoolctl import threadpool_limits

from safe_tui.valuation import Game, value

SITES = 16


def main(path):
    threadpool_limits(1)  # one core each
    game = Game.load(path).first(SITES)
    votes = np.rint(game.probabilities.astype(np.float64) * 2**24)

    def accuracy(coalitions):
        scores = []
        for members in np.array_split(coalitions, max(1, len(coalitions) // 32)):
            right = np.tensordot(members, votes, 1).argmax(axis=2) == game.labels
            scores.append(right.mean(axis=1) * members.any(axis=1))
        return np.concatenate(scores)

    explainer = shap.explainers.Exact(accuracy, shap.maskers.Independent(np.zeros((1, SITES))))
    # The median of three runs leaves out each side's compiling.
    theirs, explanation = timed(
        lambda: explainer(np.ones((1, SITES)), max_evals=2**SITES, silent=True)
    )
    ours, valuation = timed(lambda: value(game, workers=1))
    gap = abs(explanation.values[0] - [site.value for site in valuation.sites]).max()
    print(f"{SITES} sites: shap {shap.__version__} {theirs:.2f} s, SaFE {ours * 1e3:.1f} ms")
    print(f"{theirs / ours:,.0f} times faster; the values differ by at most {gap:.0e}")
    return 0 if gap < 1e-9 else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
