"""A study's network, and the device that it runs on."""

import os
import re

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from safe_tui.data import Rows
from safe_tui.errors import InputError
from safe_tui.learning import pretrained
from safe_tui.learning.blanks import with_neutral_blanks
from safe_tui.models import tensors
from safe_tui.models.tensors import Tensors
from safe_tui.outcomes import outcome_of
from safe_tui.study.settings import Study

_BATCH_ROWS = 4096
_BATCH_PIXELS = 2**17  # a convolution in double precision unfolds each into thousands of bytes
OVERRIDE = "SAFE_DEVICE"
CPU = torch.device("cpu")


class Network(nn.Module):
    """A body that makes features, and a linear classifier on them."""

    def __init__(self, study: Study) -> None:
        super().__init__()
        architecture = study.architecture
        self.body = architecture.build()
        self.classifier = nn.Linear(architecture.features, outcome_of(study.data).width)
        if architecture.is_channels_last:
            self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.classifier(self.body(inputs))
        return logits

    def weights(self) -> Tensors:
        return {name: tensor.cpu().numpy().copy() for name, tensor in self.state_dict().items()}


def random_weights(study: Study) -> Tensors:
    """The study's model as its seed makes it. Nothing is read or downloaded."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(study.training.seed)
        return Network(study).weights()


def first_weights(study: Study) -> Tensors:
    """Round 0. Only the coordinator calls this, since it may download pretrained weights."""
    weights = with_neutral_blanks(study, random_weights(study))
    return pretrained.fill(weights, study.model) if study.model.pretrained else weights


def load_network(study: Study, weights: Tensors) -> Network:
    """Raises `PeerError` where the weights are not those of the study's model."""
    network = Network(study)
    own = network.state_dict()
    tensors.check(weights, tensors.layout_of({name: each.numpy() for name, each in own.items()}))
    network.load_state_dict(
        {
            name: torch.from_numpy(np.require(array, requirements="W"))
            for name, array in weights.items()
        }
    )
    return network


def features(
    study: Study, weights: Tensors, inputs: Rows, fast_on: torch.device | None = None
) -> NDArray[np.float64]:
    """The penultimate layer's output for each row.

    On the CPU in double precision, so that a game rounded to single comes out the same for an
    auditor. Given `fast_on`, images go through that device in single precision instead.
    """
    network = load_network(study, weights).eval()
    device, dtype, step = CPU, torch.float64, _BATCH_ROWS
    if study.data.kind == "image":
        step = max(1, _BATCH_PIXELS * study.data.channels // study.data.width)
        if fast_on:
            device, dtype = fast_on, torch.float32
    network.to(device, dtype)
    found = np.empty((len(inputs), network.classifier.in_features))
    with torch.inference_mode():
        for at in range(0, len(inputs), step):
            batch = torch.tensor(inputs[at : at + step]).to(device, dtype)
            found[at : at + step] = network.body(batch).cpu().numpy()
    return found


def choose_device(wish: str) -> torch.device:
    """The study's wish, unless this machine's operator has another."""
    name = os.environ.get(OVERRIDE, "").strip().lower() or wish
    if not (match := re.fullmatch(r"auto|cpu|cuda(?::(0|[1-9]\d?))?", name)):
        raise InputError(f"{OVERRIDE} names no device.", "Set it to auto, cpu, cuda or cuda:N.")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return CPU
    index = int(match[1] or 0)
    if index >= torch.cuda.device_count():
        raise InputError(
            f"Training is set to run on {name}, and torch finds no such GPU here.",
            f"Install a CUDA build of torch, or set {OVERRIDE}=cpu.",
        )
    torch.backends.cudnn.deterministic = True
    return torch.device("cuda", index)
