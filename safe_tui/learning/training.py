"""One site's training in one round."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from safe_tui.data import Dataset
from safe_tui.errors import InputError
from safe_tui.learning import OnBatch
from safe_tui.learning.blanks import Augment, Blanker, unchanged
from safe_tui.learning.networks import OVERRIDE, choose_device, features, load_network
from safe_tui.learning.optimisers import Optimiser
from safe_tui.learning.private import accounting
from safe_tui.learning.private.gradients import NoisedGradients
from safe_tui.models.tensors import Tensors
from safe_tui.outcomes import outcome_of
from safe_tui.study.seeds import seed_for
from safe_tui.study.settings import Study
from safe_tui.trust.draws import Draws


def train(
    study: Study,
    parent: Tensors,
    data: Dataset,
    site: str,
    round_number: int,
    on_batch: OnBatch = lambda done, steps, loss: None,
    key: bytes | None = None,
) -> Tensors:
    """The site's update.

    The same arguments give the same bits on one CPU type and thread count. Under differential
    privacy every draw follows `key`, by default a new one, and each key spends one update's budget.
    """
    network, seed = load_network(study, parent), seed_for(study, "training", site, round_number)
    device = choose_device(study.training.device)
    # Under differential privacy, the blanks are as secret as the batches.
    draws = None if study.privacy.epsilon is None else Draws(key)
    blanker = Blanker(study, data, draws or np.random.default_rng(seed))
    module: nn.Module = network
    augment: Augment = blanker.apply
    try:
        if study.model.freeze_backbone:
            # The body only ever runs for inference, so its BatchNorm cannot move.
            rows = (
                blanker.apply(data.inputs) if isinstance(data.inputs, np.ndarray) else data.inputs
            )
            data = replace(data, inputs=features(study, parent, rows, device).astype(np.float32))
            module, augment = network.classifier, unchanged
        if draws:
            _fit_privately(study, module.to(device), data, augment, draws, on_batch)
        else:
            _fit(study, module.to(device), data, augment, seed, on_batch)
    except torch.OutOfMemoryError:
        raise InputError(
            "The GPU's memory does not hold a batch of this study.",
            f"Free it or set {OVERRIDE}=cpu, then run the agent again.",
        ) from None
    return {name: each for name, each in network.weights().items() if study.model.trains(name)}


def _fit(
    study: Study, module: nn.Module, data: Dataset, augment: Augment, seed: int, on_batch: OnBatch
) -> None:
    settings, device = study.training, next(module.parameters()).device
    optimiser = Optimiser(list(module.parameters()), settings)
    outcome = outcome_of(study.data)
    weights = outcome.row_weights(data.labels, settings)
    shuffler = torch.Generator().manual_seed(seed)
    done, summed_loss = 0, 0.0
    for _ in range(settings.local_epochs):
        batches = _batches(study, torch.randperm(len(data.labels), generator=shuffler).numpy())
        for rows in batches:
            if module.training != (len(rows) > 1):  # BatchNorm finds no variance in one row
                module.train(len(rows) > 1)
            module.zero_grad()
            logits = module(torch.from_numpy(augment(data.inputs[rows])).to(device))
            losses = outcome.losses(logits, torch.from_numpy(data.labels[rows]).to(device))
            # To divide by the batch's weights would undo them in a small batch.
            loss = (losses * torch.from_numpy(weights[rows]).to(device)).sum() / len(rows)
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            done, summed_loss = done + 1, summed_loss + loss.item()
            on_batch(done, settings.local_epochs * len(batches), summed_loss / done)


def _fit_privately(
    study: Study,
    module: nn.Module,
    data: Dataset,
    augment: Augment,
    draws: Draws,
    on_batch: OnBatch,
) -> None:
    schedule = accounting.schedules(study, data.patient_count).update
    gradients = NoisedGradients(
        study, module, data, schedule, study.privacy.clip_norm, draws, augment
    )
    optimiser, summed_loss = Optimiser(list(module.parameters()), study.training), 0.0
    for done in range(1, schedule.steps + 1):
        summed_loss += gradients.fill()
        optimiser.step()
        on_batch(done, schedule.steps, summed_loss / done)


def _batches(study: Study, order: NDArray[np.int64]) -> Sequence[NDArray[np.int64]]:
    size = study.training.batch_size
    if study.architecture.has_batch_norm:
        # Of even sizes: a last batch of two or three would spoil BatchNorm's running figures.
        return np.array_split(order, math.ceil(len(order) / size))
    return [order[at : at + size] for at in range(0, len(order), size)]
