"""One site's training in one round."""

from collections.abc import Callable

import torch
from torch.nn.functional import cross_entropy
from torch.optim.sgd import sgd

from safe_tui.data import Dataset
from safe_tui.federation.tensors import Tensors
from safe_tui.learning.networks import load_network
from safe_tui.study.seeds import seed_for
from safe_tui.study.settings import Study, TrainingSettings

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
            network.zero_grad()
            loss = cross_entropy(network(inputs), labels)
            loss.backward()  # type: ignore[no-untyped-call]
            _descend(list(network.parameters()), settings)
            done, summed_loss = done + 1, summed_loss + loss.item()
            on_step(done, settings.local_epochs * len(batches), summed_loss / done)
    return network.weights()


@torch.no_grad()
def _descend(parameters: list[torch.Tensor], settings: TrainingSettings) -> None:
    # The function, because the class `SGD` imports torch's compiler: 2 s and 70 MB for each agent.
    sgd(
        parameters,
        [each.grad for each in parameters if each.grad is not None],
        [None] * len(parameters),
        lr=settings.learning_rate,
        weight_decay=settings.weight_decay,
        momentum=0,
        dampening=0,
        nesterov=False,
        maximize=False,
    )
