"""A blind head that is differentially private for each patient."""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from safe_tui.data import Dataset
from safe_tui.learning.networks import choose_device, features
from safe_tui.learning.private import accounting
from safe_tui.learning.private import noise as private_noise
from safe_tui.models.tensors import Tensors
from safe_tui.outcomes import outcome_of
from safe_tui.study.settings import Study

Floats = NDArray[np.float64]
_STEPS, _CLIP, _MOMENTUM, _TEMPERATURE = 60, 0.5, 0.8, 4


def fit_private_head(study: Study, first: Tensors, data: Dataset) -> Tensors:
    rows = features(study, first, data.inputs, choose_device(study.training.device), for_head=True)
    outcome, patients = outcome_of(study.data), data.patient_count
    noise = accounting.head_noise(study, patients)
    parts = 1 / np.bincount(data.patient_of_row)[data.patient_of_row]

    def mean(total: Floats, bound: float, share: float) -> Floats:
        deviation = bound * noise / math.sqrt(share)
        noised = private_noise.noised(torch.from_numpy(total.ravel()), deviation)
        return noised.numpy().reshape(total.shape).astype(np.float64) / patients

    length = math.sqrt(rows.shape[1])
    shortened = parts / np.maximum(np.linalg.norm(rows, axis=1) / length, 1)
    centre = mean(shortened @ rows, length, 0.05)
    rows -= centre
    squares = np.minimum(np.square(rows).sum(axis=1), 4 * length**2)
    scale = math.sqrt(max(mean(np.atleast_1d(parts @ squares), 4 * length**2, 0.05)[0], 0.1))
    rows = np.column_stack([rows / scale, np.ones(len(rows))])
    lengths, truth = np.linalg.norm(rows, axis=1), np.eye(outcome.width)[data.labels]
    head = speed = kept = np.zeros((outcome.width, rows.shape[1]))
    for step in range(_STEPS):
        errors = outcome.predict(rows @ head.T) - truth
        clipped = parts / np.maximum(np.linalg.norm(errors, axis=1) * lengths / _CLIP, 1)
        speed = _MOMENTUM * speed + mean((errors.T * clipped) @ rows, _CLIP, 0.9 / _STEPS)
        head = head - speed
        kept = kept + (step >= _STEPS / 2) * head / (_STEPS / 2 * _TEMPERATURE)
    weight = kept[:, :-1] / scale
    bias = kept[:, -1] - weight @ centre
    return {"weight": weight.astype(np.float32), "bias": bias.astype(np.float32)}
