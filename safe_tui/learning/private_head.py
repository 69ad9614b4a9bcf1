"""A head that is trained by DP-SGD."""

import numpy as np
from numpy.typing import NDArray
from torch import nn

from safe_tui.data import Dataset
from safe_tui.federation.tensors import Tensors
from safe_tui.learning import accounting
from safe_tui.learning.optimisers import Optimiser
from safe_tui.learning.private_steps import NoisedGradients
from safe_tui.study.settings import Study, TrainingSettings


def fit(study: Study, features: NDArray[np.float64], labels: NDArray[np.int64]) -> Tensors:
    schedule = accounting.plan(study, len(labels)).head
    layer = nn.Linear(features.shape[1], len(study.data.classes))
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    data = Dataset(features.astype(np.float32), labels)
    gradients = NoisedGradients(study, layer, data, schedule, 1.0)
    optimiser = Optimiser(list(layer.parameters()), TrainingSettings(learning_rate=0.2))
    for _ in range(schedule.steps):
        gradients.fill()
        optimiser.step()
    return {name: each.detach().numpy() for name, each in layer.named_parameters()}
