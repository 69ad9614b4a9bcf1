"""The clipped mean and the median, against plain loops."""

import math
import statistics

import numpy as np
import pytest

from safe_tui.models import tensors
from safe_tui.models.fixed_point import WEIGHTS
from safe_tui.models.tensors import TensorStore
from safe_tui.steps.step import MODEL
from safe_tui.steps.train import Train
from tests.learning.samples import study_of

CLIPPED, MEDIAN = "training.aggregation=clipped", "training.aggregation=median"
SHAPES = {"matrix": (2, 3), "vector": (4,), "scalar": ()}


def next_model(study, parent, updates):
    step, inputs = Train(study), {MODEL: parent}
    return step.output(inputs, step.total(inputs, updates))


def round_of(seed):
    """A parent, and one to seven updates whose steps differ widely in length."""
    rng = np.random.default_rng(seed)

    def model(start, spread):
        floats = {n: rng.normal(start.get(n, 0), spread, shape) for n, shape in SHAPES.items()}
        counter = {"counter": np.asarray(rng.integers(2**37))}
        return {name: np.asarray(each, np.float32) for name, each in floats.items()} | counter

    parent, spreads = model({}, 1), 10 ** rng.uniform(-2, 1, 1 + seed % 7)
    return parent, [(model(parent, spread), int(rng.integers(1, 999))) for spread in spreads]


def floats_of(model):
    return [value for name in SHAPES for value in model[name].ravel().tolist()]


@pytest.mark.parametrize("bound", [None, 0.5])
@pytest.mark.parametrize("seed", range(14))
def test_the_clipped_mean_shortens_each_whole_step_and_weighs_it_by_rows(seed, bound):
    parent, updates = round_of(seed)
    start, all_rows = floats_of(parent), sum(rows for _, rows in updates)
    lengths = [math.dist(floats_of(update), start) for update, _ in updates]
    longest, expected = bound or sorted(lengths)[(len(lengths) - 1) // 2], list(start)
    for (update, rows), length in zip(updates, lengths, strict=True):
        for at, value in enumerate(floats_of(update)):
            expected[at] += (value - start[at]) * min(1, longest / length) * rows / all_rows

    study = study_of(2, CLIPPED, *([f"training.max_step={bound}"] if bound else []))
    model = next_model(study, parent, updates)
    assert tensors.layout_of(model) == tensors.layout_of(parent)
    assert floats_of(model) == pytest.approx(expected, abs=2e-6)
    assert model["counter"] == sum(int(u["counter"]) * rows for u, rows in updates) // all_rows


@pytest.mark.parametrize("seed", range(14))
def test_the_median_is_that_of_each_coefficient_whatever_the_rows(seed):
    parent, updates = round_of(seed)
    columns = zip(*(floats_of(update) for update, _ in updates), strict=True)
    model = next_model(study_of(2, MEDIAN), parent, updates)
    assert tensors.layout_of(model) == tensors.layout_of(parent)
    assert floats_of(model) == np.float32([statistics.median(each) for each in columns]).tolist()
    assert model["counter"] == math.floor(statistics.median(int(u["counter"]) for u, _ in updates))


@pytest.mark.parametrize("setting", [CLIPPED, MEDIAN])
@pytest.mark.parametrize("seed", [4, 5])
def test_an_auditor_gets_the_same_bits_from_files_in_any_order(setting, seed, tmp_path):
    study, store = study_of(2, setting), TensorStore(tmp_path)
    parent, updates = round_of(seed)
    for at, (update, _) in enumerate(updates):
        update["vector"][0] = -0.0 if at % 2 else 0.0  # equal when sorted, and unlike in a digest
    files = [(store.open(store.put(tensors.encode(u), durable=False)), n) for u, n in updates]
    expected = tensors.encode(next_model(study, parent, updates))
    for at in range(len(files)):
        assert tensors.encode(next_model(study, parent, files[at:] + files[:at])) == expected
    assert [tensors.encode(u) for u, _ in updates] == [tensors.encode(u) for u, _ in files]


def test_steps_within_the_bound_give_fedavgs_own_bits():
    parent, updates = round_of(4)
    model = next_model(study_of(2, CLIPPED, "training.max_step=1000"), parent, updates)
    assert tensors.encode(model) == tensors.encode(WEIGHTS.total(updates))


@pytest.mark.parametrize("setting", [CLIPPED, MEDIAN])
def test_one_site_cannot_move_a_model_that_the_others_leave_alone(setting):
    parent = {"w": np.float32([1, -2])}
    updates = [(parent, 10)] * 4 + [({"w": np.float32([16_000, 16_000])}, 10**6)]
    assert next_model(study_of(2, setting), parent, updates)["w"].tolist() == [1, -2]


@pytest.mark.parametrize("aggregation", ["mean", "clipped", "median"])
def test_a_frozen_backbone_and_a_round_without_updates_keep_the_parent(aggregation):
    setting = f"training.aggregation={aggregation}"
    frozen, (parent, updates) = study_of(2, setting, "model.freeze_backbone=true"), round_of(4)
    backbone = {"body": np.float32([1e-12, 300])}  # FedAvg's rounding would change it
    expected = {**backbone, **next_model(study_of(2, setting), parent, updates)}
    whole = backbone | parent
    assert tensors.encode(dict(next_model(frozen, whole, updates))) == tensors.encode(expected)
    assert tensors.encode(dict(next_model(frozen, whole, []))) == tensors.encode(whole)
