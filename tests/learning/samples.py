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


def probabilities(head, rows):
    return softmax(logits(head, rows), axis=1)
