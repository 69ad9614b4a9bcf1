"""A study on three columns of numbers, and rows for it."""

import numpy as np
from scipy.special import softmax

from safe_tui.data import Dataset
from safe_tui.models.heads import logits
from safe_tui.study.file import build_study, chosen_keys


def study_of(classes, *settings):
    columns = [{"kind": "number", "name": name, "centre": 0, "scale": 1} for name in "abc"]
    data = {"label": "y", "classes": [[n] for n in range(classes)], "features": columns}
    return build_study(
        {"sites": ["a", "b"], "data": data} | chosen_keys(None, None, settings), "test"
    )


def rows_of(labels, seed=0):
    labels = np.array(labels)
    inputs = np.random.default_rng(seed).normal(size=(len(labels), 6)) + 3 * np.eye(6)[labels]
    return Dataset(np.float32(inputs), labels)


NUMBER = {"outcome": "number", "label_centre": 50, "label_scale": 10}
SURVIVAL = {"outcome": "survival", "time": "t", "horizons": [1, 2, 5]}
EFFECTS = np.array([0.6, 0, -0.4, 0, 0, 0])
"""Of the inputs: on a number, in its scales, and on the log of a hazard."""
HAZARD = 0.1


def study_with(outcome, *settings):
    """`outcome` is `NUMBER` or `SURVIVAL`."""
    columns = [{"kind": "number", "name": name, "centre": 0, "scale": 1} for name in "abc"]
    keys = {"sites": ["a", "b"], "data": {"label": "y", "features": columns, **outcome}}
    return build_study(keys | chosen_keys(None, None, settings), "test")


def rows_for(study, count, seed=0):
    """A skewed number, or follow-up that is often censored."""
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(count, 6)) * [1, 0, 1, 0, 1, 0]
    inputs = inputs.astype(np.float32 if study.data.clip else np.float64)
    if not study.data.time:
        return Dataset(inputs, 50 + 10 * (inputs @ EFFECTS + 0.7 * rng.exponential(size=count)))
    death, leaving = (
        rng.exponential(1 / (HAZARD * np.exp(inputs @ EFFECTS))),
        10 * rng.random(count),
    )
    return Dataset(inputs, np.column_stack([np.minimum(death, leaving), death <= leaving]))


def truth_for(study, inputs):
    """What a perfect model predicts."""
    if not study.data.time:
        return 57 + 10 * inputs @ EFFECTS[:, None]
    return np.exp(-HAZARD * np.exp(inputs @ EFFECTS)[:, None] * study.data.horizons)


def probabilities(head, rows):
    return softmax(logits(head, rows), axis=1)
