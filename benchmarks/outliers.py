"""How much the judges' RMSE changes because they draw in their outliers, on days in hospital.

python benchmarks/outliers.py azpro.csv

Each of 100 draws sets a fifth of the patients aside. The model is the pooled least-squares fit.
"""

import csv
import sys
from pathlib import Path

import numpy as np

from safe_tui.findings import FLOOR
from safe_tui.outcomes.number_evaluation import NumberEvaluation
from safe_tui.outcomes.outcome import Sample
from safe_tui.steps.measures import Measures

COLUMNS, DRAWS = ("procedure", "sex", "age75", "admit"), 100


def main(file):
    table = list(csv.DictReader(Path(file).read_text().splitlines()))
    inputs = np.array([[1, *(float(row[name]) for name in COLUMNS)] for row in table])
    days = np.array([float(row["los"]) for row in table])
    hospitals = np.array([row["hospital"] for row in table])
    predicted = inputs @ np.linalg.lstsq(inputs, days)[0]
    evaluation, changes, have_outliers = NumberEvaluation("los", days.mean(), days.std()), [], []
    for seed in range(DRAWS):
        is_test = np.random.default_rng(seed).random(len(days)) < 0.2
        tests = (np.flatnonzero(is_test & (hospitals == each)) for each in np.unique(hospitals))
        tests = [rows for rows in tests if len(rows) >= FLOOR]
        judges = [Sample(predicted[at, None], days[at], np.arange(len(at))) for at in tests]
        total = Measures.scale.total((evaluation.totals(each, {}), 1) for each in judges)
        reported, rows = [*map(evaluation.of_judge, judges)], np.concatenate(tests)
        whole = evaluation.pool(total, [], reported, len(rows)).performance.overall
        changes.append(whole.rmse / np.sqrt(np.mean((predicted - days)[rows] ** 2)) - 1)
        have_outliers += [each.has_outliers for each in reported]
    print(f"{np.mean(have_outliers):.1%} of the judges drew some in.")
    print(f"Pooled RMSE changed by {np.mean(changes):.1%} on average, {min(changes):.1%} at worst.")


if __name__ == "__main__":
    main(*sys.argv[1:])
