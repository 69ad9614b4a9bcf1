"""Accuracy with one poisoning site of five, under each aggregation, and the rounds flagged.

    python benchmarks/poisoning.py mnist.npz|ist.csv.gz [--runs N] [--set KEY=VALUE]...

The attacker is the largest site. MNIST is dealt out evenly and at random; the stroke trial keeps
its five largest hospitals.
"""

import argparse
import os
import time
from dataclasses import dataclass, replace
from pathlib import Path

from safe_tui.models.fixed_point import WEIGHTS

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from privacy import redrafted, stroke

from safe_tui.learning.networks import first_weights
from safe_tui.learning.scoring import score_model
from safe_tui.learning.training import train
from safe_tui.outcomes import outcome_of
from safe_tui.simulation.scenario import Source, prepare
from safe_tui.steps.step import MODEL
from safe_tui.steps.train import Train
from safe_tui.study.file import chosen_keys

SITES, MNIST_ROWS, MNIST_TEST_ROWS = 5, 2500, 1000
AGGREGATIONS = ("mean", "clipped", "median")


@dataclass(frozen=True)
class Attack:
    flips_labels: bool = False
    stretch: float = 1
    """What its step from the round's model is multiplied by."""
    noise: float = 0
    from_round: int = 1


HONEST = Attack()
ATTACKS = {
    "None": HONEST,
    "Flipped labels": Attack(flips_labels=True),
    "Flipped labels, step x 10": Attack(flips_labels=True, stretch=10),
    "Step x -1": Attack(stretch=-1),
    "Step x -10": Attack(stretch=-10),
    "Step x -10, from round 11": Attack(stretch=-10, from_round=11),
    "Noise of deviation 1": Attack(noise=1),
}


def update_of(scenario, parent, site, number, attack, rng):
    study, data = scenario.study, scenario.sites[site]
    if number < attack.from_round or attack == HONEST:
        return train(study, parent, data, site, number)
    if attack.flips_labels:
        data = replace(data, labels=len(study.data.classes) - 1 - data.labels)
    poisoned, most = {}, WEIGHTS.limit - 1
    for name, tensor in train(study, parent, data, site, number).items():
        step = attack.stretch * (tensor - parent[name]) + rng.normal(0, attack.noise, tensor.shape)
        # An attacker takes care to pass the coordinator's checks.
        poisoned[name] = np.float32(np.nan_to_num(parent[name] + step).clip(-most, most))
    return poisoned


def measure(scenario, attack):
    """The last model's accuracy, and how many rounds are flagged."""
    study, rows, best, flagged = scenario.study, scenario.rows, {}, 0
    model, attacker = first_weights(study), max(rows, key=rows.get)
    rng = np.random.default_rng(study.training.seed)
    for number in range(1, study.training.rounds + 1):
        updates = []
        for site in rows:
            own = attack if site == attacker else HONEST
            update = update_of(scenario, model, site, number, own, rng)
            # Honest training on a wrecked model can diverge, and the coordinator refuses that.
            if all(np.abs(tensor).max() < WEIGHTS.limit for tensor in update.values()):
                updates.append((update, rows[site]))
        model = Train(study).total({MODEL: model}, updates)
        scores = score_model(study, model, scenario.test)
        flagged += outcome_of(study.data).follow(
            scores, best, is_last=number == study.training.rounds
        )
    return scores.accuracy, flagged


def scenario_of(file, seed):
    if file.suffix != ".npz":
        return stroke(file, "HOSPNUM", SITES, seed)
    source = Source([file], "iid", SITES, most_rows=MNIST_ROWS, most_test_rows=MNIST_TEST_ROWS)
    return prepare(source, chosen_keys(None, None, [f"training.seed={seed}"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--honest", action="store_true", help="only the runs with no attacker")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()

    scenarios = [scenario_of(options.data, seed) for seed in range(options.runs)]
    usual = np.mean([np.bincount(s.test.labels).max() / len(s.test.labels) for s in scenarios])
    print(f"Sites of {list(scenarios[0].rows.values())} rows; the commonest class is {usual:.3f}.")
    print("Mean accuracy, then each run's count of flagged rounds.\n")
    print(f"| Attack | {' | '.join(f'`{name}`' for name in AGGREGATIONS)} |\n{'| --- ' * 4}|")
    for title, attack in ({"None": HONEST} if options.honest else ATTACKS).items():
        cells = []
        for name in AGGREGATIONS:
            settings = "model.kind=mlp", f"training.aggregation={name}", *options.set
            runs = [
                measure(redrafted(scenario, f"training.seed={seed}", *settings), attack)
                for seed, scenario in enumerate(scenarios)
            ]
            accuracies, flagged = zip(*runs, strict=True)
            cells.append(f"{np.mean(accuracies):.3f} ({', '.join(map(str, flagged))})")
        print(f"| {title} | {' | '.join(cells)} |", flush=True)
    print(f"\n{time.process_time():.0f} s of CPU time.")


if __name__ == "__main__":
    main()
