"""Updates under DP-SGD."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from safe_tui.data import Dataset
from safe_tui.errors import InputError
from safe_tui.learning.networks import first_weights, load_network
from safe_tui.learning.private import accounting
from safe_tui.learning.private import gradients as private_steps
from safe_tui.learning.private import noise as private_noise
from safe_tui.learning.scoring import predict, score_model
from safe_tui.learning.training import train
from safe_tui.models import tensors
from safe_tui.models.fixed_point import WEIGHTS
from tests.consortium import seeded_keys
from tests.imaging import samples as images
from tests.learning.samples import (
    NUMBER,
    SURVIVAL,
    rows_for,
    rows_of,
    study_of,
    study_with,
    truth_for,
)

pytest.importorskip("opacus")

PRIVATE = "privacy.epsilon=3"
BARE_STEP = "training.learning_rate=1", "training.weight_decay=0"
FROZEN = "model.kind=resnet18", "model.width=2", "model.freeze_backbone=true"


def step_of(study, data, key=None):
    parent = first_weights(study)
    update = train(study, parent, data, "a", 1, key=key)
    return np.concatenate([(update[name] - parent[name]).ravel() for name in update])


def pictures(count, channels=1):
    """Laid out channels-last, which Opacus misreads."""
    inputs = np.random.default_rng(0).normal(size=(count, 12, 12, channels))
    return Dataset(np.float32(inputs).transpose(0, 3, 1, 2), np.arange(count) % 2)


def case(kind, *settings):
    if kind == "cnn":
        return images.study_of(PRIVATE, *settings, channels=3), pictures(8, 3)
    if kind == "grey cnn":
        return images.study_of(PRIVATE, *settings), pictures(8)
    if kind == "frozen":
        return images.study_of(PRIVATE, *FROZEN, *settings), pictures(8)
    return study_of(2, PRIVATE, f"model.kind={kind}", *settings), rows_of([0, 1] * 4)


@pytest.mark.parametrize("kind", ["linear", "mlp", "cnn", "grey cnn"])
def test_without_its_noise_a_step_is_the_mean_of_clipped_then_weighted_rows(kind, monkeypatch):
    monkeypatch.setattr(private_noise, "noised", lambda draws, total, deviation: total.float())
    monkeypatch.setattr(private_steps, "_CHUNK_VALUES", 1000)  # so that a batch comes in parts
    study, data = case(kind)
    network, gradients = load_network(study, first_weights(study)), []
    for row, label in zip(torch.tensor(data.inputs), torch.tensor(data.labels), strict=True):
        loss = cross_entropy(network(row[None]), label[None])
        parts = torch.autograd.grad(loss, list(network.parameters()))
        gradients.append(np.concatenate([part.numpy().ravel() for part in parts]))
    lengths = np.linalg.norm(gradients, axis=1)
    bound = float(np.median(lengths))
    expected = -(np.minimum(1, bound / lengths) * np.take([0.25, 1], data.labels)) @ gradients / 8

    weights = f'training.class_weights={{"{study.data.class_names[1]}" = 4}}'
    study, _ = case(kind, *BARE_STEP, weights, f"privacy.clip_norm={bound}")
    np.testing.assert_allclose(step_of(study, data), expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["linear", "mlp", "cnn", "frozen"])
def test_no_row_moves_a_step_by_more_than_the_clipping_norm(kind):
    study, data = case(kind, *BARE_STEP, "privacy.clip_norm=0.1")

    def step_with(value, label):
        inputs, labels = data.inputs.copy(), data.labels.copy()
        inputs[3], labels[3] = value, label
        return step_of(study, Dataset(inputs, labels), key=bytes(32))

    without = step_with(np.nan, 0)
    moves = [
        np.linalg.norm(step_with(value, label) - without)
        for value in (1, -1e4, 1e19, 3e38, np.inf)
        for label in (0, 1)
    ]
    assert np.max(moves) == pytest.approx(0.1 / 8, rel=1e-3)


@pytest.mark.parametrize("outcome", [NUMBER, SURVIVAL])
def test_no_number_or_time_moves_a_step_by_more_than_the_clipping_norm(outcome):
    study = study_with(outcome, PRIVATE, *BARE_STEP, "privacy.clip_norm=0.1")
    data = rows_for(study, 8)

    def step_with(value, target):
        inputs, labels = data.inputs.copy(), data.labels.copy()
        inputs[3], labels[3] = value, [target, 1] if study.data.time else target
        return step_of(study, Dataset(inputs, labels), key=bytes(32))

    without = step_with(np.nan, 0)
    moves = [
        np.linalg.norm(step_with(value, target) - without)
        for value in (1, -1e4, 1e19, np.inf)
        for target in (0, 3, 1e6, 1e100)
    ]
    assert np.max(moves) == pytest.approx(0.1 / 8, rel=1e-3)


@pytest.mark.parametrize("outcome", [NUMBER, SURVIVAL])
def test_a_number_and_survival_are_learnt_under_epsilon(outcome):
    study, new_key = study_with(outcome, "privacy.epsilon=8", "training.rounds=10"), seeded_keys(0)
    model, data, test = first_weights(study), rows_for(study, 600), rows_for(study, 500, 1).inputs
    for number in range(1, study.training.rounds + 1):
        model = train(study, model, data, "a", number, key=new_key())
    said, true = predict(study, model, test)[:, -1], truth_for(study, test)[:, -1]
    assert np.square(said - true).mean() < 0.25 * true.var()


def test_an_update_has_the_calibrated_noise_even_where_batches_are_empty():
    settings = "model.hidden=4096", "training.batch_size=1", "privacy.clip_norm=0.5"
    study = study_of(2, PRIVATE, *BARE_STEP, *settings, "training.local_epochs=2")
    silent = Dataset(np.full((10, 6), np.nan, np.float32), np.zeros(10, np.int64))
    schedule = accounting.schedules(study, 10).update
    assert (schedule.rate, schedule.steps) == (0.1, 20)  # so a third of the batches are empty
    assert step_of(study, silent).std() == pytest.approx(0.5 * schedule.noise * 20**0.5, rel=0.025)


@pytest.mark.parametrize(
    "settings",
    [
        ("training.momentum=0.9", "training.fedprox=0.5", "training.weight_decay=0.1"),
        ("training.optimiser=adam", "training.fedprox=0.5"),
    ],
)
def test_rows_reach_an_update_only_through_the_noised_sums(settings, monkeypatch):
    study = study_of(3, PRIVATE, "training.batch_size=2", "training.local_epochs=3", *settings)
    real, released = private_noise.noised, []

    def record(draws, total, deviation):
        released.append(real(draws, total, deviation))
        return released[-1]

    monkeypatch.setattr(private_noise, "noised", record)
    first = step_of(study, rows_of([0, 1, 2, 2, 2] * 2))
    assert len(released) == accounting.schedules(study, 10).update.steps == 15
    monkeypatch.setattr(private_noise, "noised", lambda draws, total, deviation: released.pop(0))
    assert step_of(study, rows_of([1] * 10, seed=1)).tobytes() == first.tobytes()


def test_batches_are_drawn_at_the_accounted_rate_and_follow_no_seed():
    class Watched(np.ndarray):
        def __getitem__(self, rows):
            batches.append(rows.tolist())
            return np.asarray(self)[rows]

    study, data, runs = study_of(2, PRIVATE, "training.local_epochs=4"), rows_of([0, 1] * 320), []
    for _ in range(2):
        runs.append(batches := [])
        torch.manual_seed(0)
        step_of(study, replace(data, inputs=data.inputs.view(Watched)))
    sizes = [len(batch) for batch in runs[0]]
    assert runs[0] != runs[1]
    assert len(sizes) == 40
    assert np.mean(sizes) == pytest.approx(
        640 * accounting.schedules(study, 640).update.rate, abs=7
    )
    assert len(set(sizes)) > 5


def test_a_study_that_sets_only_epsilon_learns():
    new_key = seeded_keys(0)
    study, sites = study_of(3, "privacy.epsilon=1"), [rows_of([0, 1, 2] * 50, n) for n in (1, 2)]
    model = first_weights(study)
    for number in range(1, study.training.rounds + 1):
        updates = [train(study, model, data, "a", number, key=new_key()) for data in sites]
        model = WEIGHTS.total((update, 150) for update in updates)
    tensors.check(model, tensors.layout_of(first_weights(study)))
    assert score_model(study, model, rows_of([0, 1, 2] * 100)).accuracy > 0.85


@pytest.mark.parametrize("size", [(224, 224), (64, 64, 64), (1024, 1024)])
def test_a_pretrained_resnet_is_frozen_unless_the_study_says_otherwise(size):
    assert images.study_of(PRIVATE, size=size).model.freeze_backbone
    assert not images.study_of(size=size).model.freeze_backbone
    for setting in "model.freeze_backbone=false", "model.pretrained=false":
        with pytest.raises(InputError, match=r"BatchNorm.*model\.freeze_backbone=true"):
            images.study_of(PRIVATE, setting, size=size)


def test_class_weights_from_local_counts_are_refused():
    with pytest.raises(InputError, match=r"own class counts.*give the weights in the study"):
        study_of(2, PRIVATE, "training.class_weights=balanced")


@pytest.mark.parametrize("value", ["true", "much", "-1", "nan", "inf", "[1]"])
def test_a_bad_epsilon_is_named_and_not_a_default_that_follows_from_it(value):
    with pytest.raises(InputError, match=r"privacy\.epsilon"):
        study_of(2, f"privacy.epsilon={value}")
