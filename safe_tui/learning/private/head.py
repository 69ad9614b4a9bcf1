"""The paper's head under `privacy.epsilon`. All that it asks of the rows is a step of DP-SGD."""

import math
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from safe_tui.data import Dataset
from safe_tui.learning.optimisers import Optimiser
from safe_tui.learning.private import accounting
from safe_tui.learning.private import noise as private_noise
from safe_tui.learning.private.accounting import Schedule
from safe_tui.learning.private.gradients import NoisedGradients
from safe_tui.models.heads import logits
from safe_tui.models.tensors import Tensors
from safe_tui.outcomes import outcome_of
from safe_tui.study.sections import TrainingSettings
from safe_tui.study.settings import Study
from safe_tui.trust.draws import Draws
from safe_tui.valuation.metrics import METRICS

_LENGTH_STEPS, _PRIOR_STEPS = 3, 7
_USUAL_LENGTH, _LENGTH_RANGE = 4, 16
"""A row of features is taken to be within this factor of this length."""
_LENGTH_DOUBT = 0.35  # how far a model's features usually are from that, as a part of the range

# The features are scaled to one length, so that these suit every model.
_LENGTH, _CLIP_NORM, _MOMENTUM, _LONGEST_STEP = 2, 1.5, 0.8, 1.2
_WEIGHT_NOISE = 0.22  # the deviation that all steps together may leave in a weight


def fit(study: Study, features: NDArray[np.float64], data: Dataset, draws: Draws) -> Tensors:
    schedule = accounting.schedules(study, data.patient_count).head
    one_each = np.unique(data.patient_of_row, return_index=True)[1]
    is_balanced = METRICS[study.valuation.metric].weighs_classes_equally
    steps = schedule.steps - _LENGTH_STEPS - (_PRIOR_STEPS if is_balanced else 0)
    # No row may raise an error or a warning that another would not.
    with np.errstate(all="ignore"):
        scale = _LENGTH / _typical_length(features[one_each], schedule, draws)
        scaled = replace(data, inputs=(scale * features).astype(np.float32))
        weight, bias = _descend(study, scaled, schedule, steps, draws)
        head = {"weight": scale * weight, "bias": bias}
        if is_balanced:
            # This metric weighs classes equally, so the prevalence that the head learnt is taken
            # out. It is read off the head's own predictions, with noise: no label is counted.
            output = outcome_of(study.data).predict(logits(head, features[one_each]))
            prior, error = private_noise.mean(
                draws, output, schedule.rate, schedule.noise, _PRIOR_STEPS
            )
            head["bias"] = bias - np.log(np.maximum(prior, error))
    return {name: tensor.astype(np.float32) for name, tensor in head.items()}


def _typical_length(features: NDArray[np.float64], schedule: Schedule, draws: Draws) -> float:
    """The rows' geometric mean, with noise. The more noise, the closer to the usual length."""
    places = np.log(np.linalg.norm(features, axis=1, keepdims=True) / _USUAL_LENGTH)
    places = np.clip(places / math.log(_LENGTH_RANGE), -1, 1)
    place, error = private_noise.mean(draws, places, schedule.rate, schedule.noise, _LENGTH_STEPS)
    trusted = np.clip(place[0] / (1 + (error / _LENGTH_DOUBT) ** 2), -1, 1)
    return float(_USUAL_LENGTH * _LENGTH_RANGE**trusted)


def _descend(
    study: Study, data: Dataset, schedule: Schedule, steps: int, draws: Draws
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The weight and the bias, each as its mean over the last quarter of the steps."""
    layer = nn.Linear(data.inputs.shape[1], outcome_of(study.data).width)
    # From zero: heads that set out from the model's own would all look like copies of it.
    parameters: list[torch.Tensor] = [nn.init.zeros_(each) for each in layer.parameters()]
    gradients = NoisedGradients(study, layer, data, schedule, _CLIP_NORM, draws)
    # A small site takes short steps, since longer ones would add only noise.
    noise = schedule.noise * _CLIP_NORM * math.sqrt(steps) / (schedule.rate * data.patient_count)
    step = min(_LONGEST_STEP, (1 - _MOMENTUM) * _WEIGHT_NOISE / noise)
    settings = TrainingSettings(learning_rate=step, momentum=_MOMENTUM, weight_decay=0.0)
    optimiser, kept = Optimiser(parameters, settings), steps // 4
    weight, bias = (np.zeros(each.shape) for each in parameters)
    for left in reversed(range(steps)):
        gradients.fill()
        optimiser.step()
        if left < kept:
            weight += layer.weight.detach().numpy() / kept
            bias += layer.bias.detach().numpy() / kept
    return weight, bias
