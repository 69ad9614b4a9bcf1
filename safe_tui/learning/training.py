"""One site's training in one round."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn.functional import cross_entropy

from safe_tui.data import Dataset
from safe_tui.errors import InputError
from safe_tui.federation.coefficients.tensors import Tensors
from safe_tui.federation.coefficients.uploads import due_layout
from safe_tui.learning.blanks import Augment, Blanker, unchanged
from safe_tui.learning.devices import OVERRIDE, choose_device
from safe_tui.learning.networks import features, load_network
from safe_tui.learning.optimisers import Optimiser
from safe_tui.learning.private import accounting
from safe_tui.learning.private.gradients import NoisedGradients, listed_weights
from safe_tui.study.defaults import RESNETS
from safe_tui.study.seeds import seed_for
from safe_tui.study.settings import Study

OnStep = Callable[[int, int, float], None]
"""Told the steps done, the steps in all and the mean loss so far. It may raise, to stop.

Differential privacy does not cover that loss, so it must stay at the site.
"""


def train(
    study: Study,
    parent: Tensors,
    data: Dataset,
    site: str,
    round_number: int,
    on_step: OnStep = lambda done, steps, loss: None,
) -> Tensors:
    """The site's update.

    The same arguments give the same bits on one CPU type and thread count, except under
    differential privacy: there each call draws new noise, and spends one update's budget.
    """
    network, seed = load_network(study, parent), seed_for(study, "training", site, round_number)
    device = choose_device(study.training.device)
    # Under differential privacy, the blanks are as secret as the batches.
    blanker = Blanker(study, data, np.random.default_rng(None if study.privacy.epsilon else seed))
    try:
        if study.model.freeze_backbone:
            # The body only ever runs for inference, so its BatchNorm cannot move.
            rows = (
                blanker.apply(data.inputs) if isinstance(data.inputs, np.ndarray) else data.inputs
            )
            fixed = Dataset(features(study, parent, rows, device).astype(np.float32), data.labels)
            _fit(study, network.classifier.to(device), fixed, unchanged, seed, on_step)
        else:
            _fit(study, network.to(device), data, blanker.apply, seed, on_step)
    except torch.OutOfMemoryError:
        raise InputError(
            "The GPU's memory does not hold a batch of this study.",
            f"Free it or set {OVERRIDE}=cpu, then run the agent again.",
        ) from None
    weights = network.weights()
    return {name: weights[name] for name in due_layout(study, "update", weights)}


def class_weights(study: Study, labels: NDArray[np.int64]) -> NDArray[np.float32]:
    """What a row of each class counts for in the loss."""
    if study.training.class_weights == "balanced":
        counts = np.bincount(labels, minlength=len(study.data.classes))
        share = len(labels) / np.count_nonzero(counts)
        return np.asarray(share / np.maximum(counts, 1), np.float32)
    return np.array(listed_weights(study), np.float32)


def _fit(
    study: Study, module: nn.Module, data: Dataset, augment: Augment, seed: int, on_step: OnStep
) -> None:
    if study.privacy.epsilon is not None:
        _fit_privately(study, module, data, augment, on_step)
        return
    settings, device = study.training, next(module.parameters()).device
    optimiser = Optimiser(list(module.parameters()), settings)
    weights = torch.from_numpy(class_weights(study, data.labels)).to(device)
    shuffler = torch.Generator().manual_seed(seed)
    done, summed_loss = 0, 0.0
    for _ in range(settings.local_epochs):
        batches = _batches(study, torch.randperm(len(data.labels), generator=shuffler).numpy())
        for rows in batches:
            if module.training != (len(rows) > 1):  # BatchNorm finds no variance in one row
                module.train(len(rows) > 1)
            module.zero_grad()
            logits = module(torch.from_numpy(augment(data.inputs[rows])).to(device))
            labels = torch.from_numpy(data.labels[rows]).to(device)
            # torch's own mean divides by the batch's weights, which undoes them in a small batch.
            loss = cross_entropy(logits, labels, weights, reduction="sum") / len(rows)
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            done, summed_loss = done + 1, summed_loss + loss.item()
            on_step(done, settings.local_epochs * len(batches), summed_loss / done)


def _fit_privately(
    study: Study, module: nn.Module, data: Dataset, augment: Augment, on_step: OnStep
) -> None:
    schedule = accounting.plan(study, len(data.labels)).update
    gradients = NoisedGradients(study, module, data, schedule, study.privacy.clip_norm, augment)
    optimiser, summed_loss = Optimiser(list(module.parameters()), study.training), 0.0
    for done in range(1, schedule.steps + 1):
        summed_loss += gradients.fill()
        optimiser.step()
        on_step(done, schedule.steps, summed_loss / done)


def _batches(study: Study, order: NDArray[np.int64]) -> Sequence[NDArray[np.int64]]:
    size = study.training.batch_size
    if study.model.kind in RESNETS:
        # Of even sizes: a last batch of two or three would spoil BatchNorm's running figures.
        return np.array_split(order, math.ceil(len(order) / size))
    return [order[at : at + size] for at in range(0, len(order), size)]
