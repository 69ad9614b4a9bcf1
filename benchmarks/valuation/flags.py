"""Hits and false alarms of each flag, on planted sites and on honest IID ones.

python benchmarks/valuation/flags.py

Each trial deals a table out to five sites, trains a 32-unit MLP on their pooled rows, and fits
logistic heads on its features. Then the last site's head is replaced by each planted one in turn.
"""

import warnings
from collections import Counter
from typing import get_args

import numpy as np
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale

from safe_tui.valuation import Game, assess
from safe_tui.valuation.results import Flag

SITES, MANY_SITES = 5, 20
SEEDS = range(1000, 1040)
KINDS = get_args(Flag.model_fields["kind"].annotation)


def head_of(weight, bias):
    """(classes, features + 1), with two rows for two classes."""
    head = np.column_stack([weight, bias])
    return np.vstack([-head, head]) / 2 if len(head) == 1 else head


def trial(table, seed):
    """For each case, the flags on its last site; for honest cases, those on every site."""
    random, n_classes = np.random.default_rng(seed), table.target.max() + 1
    inputs, labels, order = scale(table.data), table.target, random.permutation(len(table.target))
    test, train = np.split(order, [len(order) // 5])
    model = MLPClassifier(
        (32,), solver="sgd", learning_rate_init=0.05, batch_size=32, max_iter=20, random_state=seed
    ).fit(inputs[train], labels[train])
    features = np.maximum(inputs @ model.coefs_[0] + model.intercepts_[0], 0)
    global_head = head_of(model.coefs_[1].T, model.intercepts_[1])

    def fit(rows, answers):
        # One weightless row for each class gives a head of full shape.
        fitted = LogisticRegression(max_iter=200).fit(
            np.pad(features[rows], ((0, n_classes), (0, 0))),
            np.concatenate([answers, np.arange(n_classes)]),
            sample_weight=np.pad(np.ones(len(rows)), (0, n_classes)),
        )
        return head_of(fitted.coef_, fitted.intercept_)

    def mislabelled(rows, share):
        shifts = random.integers(1, n_classes, len(rows)) * (random.random(len(rows)) < share)
        return fit(rows, (labels[rows] + shifts) % n_classes)

    def disguised(head):
        return 1.5 * (head + 0.05 * head.std() * random.normal(size=head.shape))

    def flags(heads):
        logits = [features[test] @ head[:, :-1].T + head[:, -1] for head in heads]
        result = assess(
            Game(softmax(logits, axis=2), labels[test]),
            heads=[head[:, :-1] for head in heads],
            global_head=global_head[:, :-1],
        )
        return [[flag.kind for flag in site.flags] for site in result.sites]

    shards = np.array_split(train, SITES)
    honest, last = [fit(rows, labels[rows]) for rows in shards], shards[-1]
    planted = {
        "classes swapped": fit(last, (labels[last] + 1) % n_classes),
        "70% wrong labels": mislabelled(last, 0.7),
        "30% wrong labels": mislabelled(last, 0.3),
        "a head of zeros": np.zeros_like(global_head),
        "a peer's head, with 5% noise": disguised(honest[0]),
        "the global head, with 5% noise": disguised(global_head),
        "the mean of its peers' heads": np.mean(honest[:-1], axis=0),
    }
    cases = {case: flags([*honest[:-1], head])[-1:] for case, head in planted.items()}
    small = [fit(rows, labels[rows]) for rows in np.array_split(train, MANY_SITES)]
    return {"honest": flags(honest), f"honest, {MANY_SITES} sites": flags(small), **cases}


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name, table in (("digits", load_digits()), ("breast cancer", load_breast_cancer())):
        trials = [trial(table, seed) for seed in SEEDS]
        print(name, "sites", *KINDS, sep=" | ")
        for case in trials[0]:
            sites = [site for cases in trials for site in cases[case]]
            counts = Counter(kind for site in sites for kind in site)
            print(case, len(sites), *(counts[kind] for kind in KINDS), sep=" | ")


if __name__ == "__main__":
    main()
