"""How often a 95% interval holds the true value, with one row a patient and with several.

python benchmarks/valuation/intervals.py

Five fixed heads judge made-up patients, whose rows share the label and most of their features.
The true values are those on 400,000 patients. Each trial draws a new test set.
"""

import numpy as np
from scipy.special import expit

from safe_tui.valuation import Game, assess, value

SITES, FEATURES = 5, 8
SHARED = 0.8  # of a feature's variance, among the rows of one patient
PREVALENCE = 0.35
TRIALS = 1000


def draw(rng, rows_of_each):
    """The heads' probabilities, the labels, and each row's patient."""
    errors = np.linspace(0.3, 2, SITES)[:, None] * np.random.default_rng(0).normal(
        size=(SITES, FEATURES)
    )
    patients = np.repeat(np.arange(len(rows_of_each)), rows_of_each)
    labels = (rng.random(len(rows_of_each)) < PREVALENCE)[patients]
    own = rng.normal(size=(len(rows_of_each), FEATURES))[patients]
    features = SHARED**0.5 * own + (1 - SHARED) ** 0.5 * rng.normal(size=own.shape)
    ill = expit(0.6 * (1 + errors) @ (features + 0.6 * (labels[:, None] - 0.5)).T)
    return np.stack([1 - ill, ill], axis=2), labels.astype(int), patients


def true_values(metric, patients=400_000):
    probabilities, labels, _ = draw(np.random.default_rng(1), np.ones(patients, int))
    found = value(Game(probabilities, labels), metric=metric, workers=1)
    return np.array([site.value for site in found.sites])


def coverage(metric, truth, patients, rows, trials, *, by_patient=True):
    """Over all sites and trials. Each patient has from `rows[0]` to `rows[1]` rows."""
    rng, held = np.random.default_rng(2), []
    for _ in range(trials):
        *arrays, whose = draw(rng, rng.integers(*rows, patients, endpoint=True))
        game = Game(*arrays, patient_of_row=whose if by_patient else None)
        sites = assess(game, metric=metric, workers=1).sites
        if sites[0].interval:  # AUROC gives none with under 10 patients of a class
            low, high = np.array([site.interval for site in sites]).T
            held.append((low <= truth) & (truth <= high))
    return np.mean(held)


def main():
    print("| Metric | Patients | 1 row each | 10 rows | 1 to 19 rows | 10 rows, taken by row |")
    for metric in "accuracy", "balanced-accuracy", "brier", "auroc":
        truth = true_values(metric)
        for patients in 20, 50, 200:
            found = [
                coverage(metric, truth, patients, rows, TRIALS)
                for rows in ((1, 1), (10, 10), (1, 19))
            ]
            found.append(coverage(metric, truth, patients, (10, 10), TRIALS, by_patient=False))
            print(f"| {metric} | {patients} |", *(f"{each:.1%} |" for each in found), flush=True)


if __name__ == "__main__":
    main()
