"""Each setting of `[training]` against torch's own classes."""

import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import torch

from institution_agent.learner import Learner
from safe_tui.learning.networks import first_weights, load_network
from safe_tui.learning.training import train
from safe_tui.models import tensors
from safe_tui.outcomes import model_layout
from safe_tui.study.seeds import sampled_sites
from tests.learning.samples import rows_of, study_of

SGD, ADAM = torch.optim.SGD, torch.optim.AdamW


@pytest.mark.parametrize(
    ("setting", "optimiser", "options", "weights", "mu"),
    [
        ("model.kind=mlp", SGD, {}, [1, 1, 1], 0),
        ("model.kind=linear", SGD, {}, [1, 1, 1], 0),
        ("training.momentum=0.9", SGD, {"momentum": 0.9}, [1, 1, 1], 0),
        ("training.optimiser=adam", ADAM, {"lr": 0.003}, [1, 1, 1], 0),
        ("training.class_weights=balanced", SGD, {}, [0.6, 0, 3], 0),
        ("training.class_weights={2 = 5}", SGD, {}, [1, 1, 5], 0),
        ("training.fedprox=2", SGD, {}, [1, 1, 1], 2),
    ],
)
def test_training_on_whole_batches_takes_torchs_own_steps(setting, optimiser, options, weights, mu):
    study = study_of(3, setting, "training.batch_size=100", "training.local_epochs=5")
    data, parent = rows_of([0] * 50 + [2] * 10), first_weights(study)
    network, labels = load_network(study, parent), torch.tensor(data.labels)
    stepper = optimiser(network.parameters(), **{"lr": 0.1, "weight_decay": 0.01} | options)
    for _ in range(5):
        stepper.zero_grad()
        losses = -network(torch.tensor(data.inputs)).log_softmax(1)[range(60), labels]
        moved = [each - torch.tensor(parent[name]) for name, each in network.named_parameters()]
        pull = mu / 2 * sum(each.square().sum() for each in moved)
        ((losses * torch.tensor(weights)[labels]).mean() + pull).backward()
        stepper.step()
    update = train(study, parent, data, "a", 1)
    assert tensors.layout_of(update) == model_layout(study)
    for name, tensor in update.items():
        np.testing.assert_allclose(tensor, network.weights()[name], atol=1e-5)
        assert not np.array_equal(tensor, parent[name])


def test_training_on_a_table_loads_neither_torchs_compiler_nor_an_imaging_library():
    script = """
import sys
from safe_tui.learning import networks, training
from tests.learning.samples import rows_of, study_of
for optimiser in ("sgd", "adam"):
    study = study_of(2, f"training.optimiser={optimiser}")
    training.train(study, networks.first_weights(study), rows_of([0, 1]), "a", 1)
print(sorted({"torch._dynamo", "PIL", "pydicom", "nibabel", "huggingface_hub"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


@pytest.mark.parametrize(("fraction", "count"), [(0.01, 1), (0.3, 3), (0.35, 4), (0.7, 7), (1, 10)])
def test_each_round_asks_its_fraction_of_the_sites_and_each_about_as_often(fraction, count):
    study, sites = study_of(2, f"training.site_fraction={fraction}"), tuple("abcdefghij")
    rounds = [sampled_sites(study, sites, number) for number in range(1000)]
    assert {len(asked) for asked in rounds} == {count}
    times = Counter(site for asked in rounds for site in asked)
    assert all(abs(times[site] - 100 * count) < 60 for site in sites)
    assert sampled_sites(study, sites[::-1], 7) == rounds[7][::-1]


@pytest.mark.parametrize(
    ("rows", "part", "held"), [(50, 0.2, 10), (2, 0.5, 1), (1, 0.5, 0), (9, 0, 0)]
)
def test_held_back_rows_are_the_same_each_time_and_none_is_trained_on(rows, part, held):
    study, data = study_of(2), rows_of(np.arange(rows) % 2)
    learner, again = (Learner.split(study, "a", data, part) for _ in range(2))
    parts = [each for each in (learner.data, learner.held_back) if each]
    assert len(learner.data.labels) == rows - held
    assert learner.data.digest(b"") == again.data.digest(b"")

    def pairs(each):
        return [(*row, label) for row, label in zip(each.inputs, each.labels, strict=True)]

    assert sorted(pair for each in parts for pair in pairs(each)) == sorted(pairs(data))
