"""The built-in models. A study names one of them, so no code ever reaches a site."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from safe_tui.federation import tensors
from safe_tui.federation.tensors import Tensors
from safe_tui.study.settings import Study

_BATCH = 4096


class Network(nn.Module):
    """A body that makes features, and a linear classifier on them."""

    def __init__(self, study: Study) -> None:
        super().__init__()
        inputs, hidden = study.data.width, study.model.hidden
        if study.model.kind == "mlp":
            self.body, width = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU()), hidden
        else:
            self.body, width = nn.Sequential(), inputs
        self.classifier = nn.Linear(width, len(study.data.classes))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.classifier(self.body(inputs))
        return logits

    def weights(self) -> Tensors:
        return {name: tensor.cpu().numpy().copy() for name, tensor in self.state_dict().items()}


def first_weights(study: Study) -> Tensors:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(study.training.seed)
        return Network(study).weights()


def load_network(study: Study, weights: Tensors) -> Network:
    """Raises `PeerError` where the weights are not those of the study's model."""
    network = Network(study)
    tensors.check(weights, tensors.layout_of(network.weights()))
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return network


def features(study: Study, weights: Tensors, inputs: NDArray[Any]) -> NDArray[np.float64]:
    """The penultimate layer's output for each row.

    In double precision, so that a game rounded to single comes out the same on an auditor's CPU.
    """
    network = load_network(study, weights).double().eval()
    with torch.inference_mode():
        starts = range(0, len(inputs), _BATCH)
        batches = [network.body(torch.tensor(inputs[at : at + _BATCH]).double()) for at in starts]
        return torch.cat(batches).numpy()
