"""A study's network, and the device that it runs on."""

import hashlib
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
from safe_tui.study.settings import RANDOM_FEATURES, Study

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
        width, dtype = outcome_of(study.data).width, getattr(torch, architecture.dtype)
        self.classifier = nn.Linear(architecture.features, width, dtype=dtype)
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
    study: Study,
    weights: Tensors,
    inputs: Rows,
    fast_on: torch.device | None = None,
    *,
    for_head: bool = False,
) -> NDArray[np.float64]:
    """The penultimate layer's output for each row or, `for_head`, what the study's heads read.

    On the CPU in double precision, so that a game rounded to single comes out the same for an
    auditor. Given `fast_on`, images go through that device in single precision instead.
    """
    width = study.head_features if for_head else study.architecture.features
    found = np.empty((len(inputs), width))
    fill_features(found, study, weights, inputs, fast_on, for_head=for_head)
    return found


def fill_features(
    found: NDArray[np.floating],
    study: Study,
    weights: Tensors,
    inputs: Rows,
    fast_on: torch.device | None = None,
    *,
    for_head: bool = False,
) -> None:
    """Write `features` into an array, which may be of single precision to save memory."""
    body: nn.Module = load_network(study, weights).body
    if for_head and study.has_blind_heads:
        body = _blind_body(study, body)
    device, dtype, step = CPU, torch.float64, _BATCH_ROWS
    if study.data.kind == "image":
        step = max(1, _BATCH_PIXELS * study.data.channels // study.data.width)
        if fast_on:
            device, dtype = fast_on, torch.float32
    body.eval().to(device, dtype)
    with torch.inference_mode():
        for at in range(0, len(inputs), step):
            batch = torch.tensor(inputs[at : at + step]).to(device, dtype)
            torch.from_numpy(found[at : at + step]).copy_(body(batch))


def _blind_body(study: Study, body: nn.Module) -> nn.Module:
    architecture = study.architecture
    assert isinstance(body, nn.Sequential)
    blind = architecture.blind_body(body)
    if study.method != "distilled" or not architecture.needs_random_features:
        return blind
    # From a hash, since an auditor's libraries may draw other numbers from the same seed.
    inputs, seed = architecture.blind_features, str(study.training.seed).encode()
    bits = np.frombuffer(hashlib.shake_256(seed).digest(inputs * RANDOM_FEATURES), np.int8)
    mixer = nn.Linear(inputs, RANDOM_FEATURES, bias=False)
    mixer.weight.data = torch.tensor(np.sign(bits + 0.5).reshape(-1, inputs) / inputs**0.5)
    return nn.Sequential(blind, mixer, nn.ReLU())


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
