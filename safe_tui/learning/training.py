"""One site's training in one round."""

from collections.abc import Callable

import torch
from torch.nn.functional import cross_entropy

from safe_tui.data import Dataset
from safe_tui.federation.tensors import Tensors
from safe_tui.learning.networks import load_network
from safe_tui.study.seeds import seed_for
from safe_tui.study.settings import Study

OnStep = Callable[[int, int, float], None]
"""Told the steps done, the steps in all and the mean loss so far. It may raise, to stop."""


def train(
    study: Study,
    parent: Tensors,
    data: Dataset,
    site: str,
    round_number: int,
    on_step: OnStep = lambda done, steps, loss: None,
) -> Tensors:
    """The site's update. The same arguments give the same bits on one CPU type and thread count."""
    settings = study.training
    network = load_network(study, parent).train()
    optimiser = torch.optim.SGD(
        network.parameters(), lr=settings.learning_rate, weight_decay=settings.weight_decay
    )
    shuffler = torch.Generator().manual_seed(seed_for(study, "training", site, round_number))
    done, summed_loss = 0, 0.0
    for _ in range(settings.local_epochs):
        batches = torch.randperm(len(data.labels), generator=shuffler).split(settings.batch_size)  # type: ignore[no-untyped-call]
        for batch in batches:
            rows = batch.numpy()
            inputs, labels = (
                torch.from_numpy(data.inputs[rows]),
                torch.from_numpy(data.labels[rows]),
            )
            optimiser.zero_grad()
            loss = cross_entropy(network(inputs), labels)
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            done, summed_loss = done + 1, summed_loss + loss.item()
            on_step(done, settings.local_epochs * len(batches), summed_loss / done)
    return network.weights()
