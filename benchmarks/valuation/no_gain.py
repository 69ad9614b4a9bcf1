"""How often shares are equal when the labels are shuffled, so that no head knows anything."""

import numpy as np
from scipy.special import softmax

from safe_tui.valuation import Game
from safe_tui.valuation.metrics import metrics_for
from safe_tui.valuation.resampling import ensemble_gain
from safe_tui.valuation.solving import prepare

RUNS, SITES, ROWS = 500, 4, 200


def shuffled_game(seed):
    random = np.random.default_rng(seed)
    labels = random.integers(2, size=ROWS)
    logits = random.normal(size=(SITES, ROWS, 2)) + np.eye(2)[labels]
    return Game(softmax(logits, axis=2), random.permutation(labels))


for metric in metrics_for("class"):
    scorers = (prepare(shuffled_game(seed), metric) for seed in range(RUNS))
    paid = sum(ensemble_gain(scorer, "prevalence", 0).is_sure for scorer in scorers)
    print(f"{metric}: equal in {1 - paid / RUNS:.1%}", flush=True)
