"""A model's loss on some of a site's rows, as training would count it."""

import numpy as np
import torch
from numpy.typing import NDArray

from safe_tui.data import Dataset
from safe_tui.learning.devices import choose_device
from safe_tui.learning.networks import features
from safe_tui.models.heads import logits, own_head
from safe_tui.models.tensors import Tensors
from safe_tui.outcomes import outcome_of
from safe_tui.study.settings import Study


def mean_loss(study: Study, model: Tensors, data: Dataset, rows: NDArray[np.int64]) -> float:
    device, outcome = choose_device(study.training.device), outcome_of(study.data)
    if study.model.freeze_backbone:  # the features of all the rows are kept already
        found = features(study, model, data.inputs, device)[rows]
    else:
        found = features(study, model, data.take(rows).inputs, device)
    outputs, targets = logits(own_head(model), found), data.labels[rows]
    losses = outcome.losses(torch.from_numpy(outputs), torch.from_numpy(targets)).numpy()
    return float((losses * outcome.row_weights(data.labels, study.training)[rows]).mean())
