import numpy as np
import pytest
from numpy.testing import assert_allclose

from safe_tui.data import Dataset
from safe_tui.errors import InputError
from safe_tui.learning import distilling
from safe_tui.learning.distilling import mimic, train_alone
from safe_tui.learning.heads import fit_head
from safe_tui.learning.networks import features, first_weights
from safe_tui.models import tensors
from safe_tui.models.heads import logits, own_head
from safe_tui.simulation.running import trained_model
from safe_tui.steps.heads import Heads
from safe_tui.steps.step import FIRST_MODEL, MODEL, Work
from tests.learning.samples import rows_of
from tests.learning.samples import study_of as any_study


def study_of(classes, *settings):
    return any_study(classes, "valuation.method=distilled", *settings)


def centred(said):
    return said - said.mean(axis=1, keepdims=True)


def site_head(study, first, final, data, site):
    return Heads(study).make(Work(site, data, 1, {FIRST_MODEL: first, MODEL: final}))


def alone(study, data):
    return train_alone(study, first_weights(study), data, "a", lambda *_: None)


def test_training_alone_is_the_study_of_that_one_site_and_counts_its_steps_once():
    study, data, steps = study_of(3, "training.rounds=3"), rows_of([0, 1, 2] * 20), []
    model = trained_model(study, first := first_weights(study), {"a": data})
    found = train_alone(study, first, data, "a", lambda done, of, loss: steps.append((done, of)))
    assert all(np.allclose(found[name], model[name], atol=1e-5) for name in model)
    assert steps == [(done, 12) for done in range(1, 13)]


@pytest.mark.parametrize(
    ("metric", "temperature"), [("accuracy", 4), ("brier", 1), ("log-loss", 1)]
)
def test_a_linear_models_head_is_the_sites_own_model_softened(metric, temperature):
    study = study_of(3, "model.kind=linear", f"valuation.metric={metric}")
    data, first, other = rows_of([0, 1, 2] * 30), first_weights(study), rows_of([0, 1, 2] * 9, 1)
    head = site_head(study, first, first, data, "a")
    due = centred(logits(own_head(alone(study, data)), other.inputs))
    assert_allclose(temperature * logits(head, other.inputs), due, atol=0.05, rtol=0.03)


@pytest.mark.parametrize("version", [1, 2])
def test_a_head_does_not_borrow_what_only_the_global_model_knows(version):
    short = "training.rounds=1", "training.local_epochs=1", "training.learning_rate=0.01"
    study = study_of(3, f"format={version}", *short)
    first, final = first_weights(study), alone(study_of(3), rows_of([0, 1, 2] * 40))
    few, test = rows_of([0, 1, 2] * 10, seed=1), rows_of([0, 1, 2] * 100, seed=2)

    def accuracy(head, model, for_head=False):
        rows = features(study, model, test.inputs, for_head=for_head)
        return np.mean(logits(head, rows).argmax(1) == test.labels)

    own = accuracy(own_head(model := alone(study, few)), model)
    head = site_head(study, first, final, few, "a")
    distilled = accuracy(head, first if study.has_blind_heads else final, for_head=True)
    assert abs(distilled - own) < 0.1 < accuracy(fit_head(study, final, few, "a", 1), final) - own


def test_a_blind_head_needs_only_the_first_model_and_mimics_what_no_line_can():
    study, rng = study_of(2), np.random.default_rng(0)
    inputs = np.float32(rng.normal(size=(1200, 6)))
    crossed = Dataset(inputs, np.int64(inputs[:, 0] * inputs[:, 2] > 0))
    data, test, first = crossed.take(np.arange(600)), inputs[600:], first_weights(study)
    head = Heads(study).make(Work("a", data, 1, {FIRST_MODEL: first}))
    tensors.check(head, Heads(study).layout)
    said = logits(head, features(study, first, test, for_head=True))
    assert np.mean(said.argmax(1) == crossed.labels[600:]) > 0.8


def test_half_of_what_the_regression_misses_is_put_back_as_the_seed_says():
    rng = np.random.default_rng(0)
    rows, taught = rng.normal(size=(500, 8)), centred(rng.normal(size=(500, 3)))
    clean, head, again, other = (
        logits(mimic(rows, taught, seed, restored=part), rows)
        for seed, part in ((0, 0), (0, distilling.RESTORED), (0, distilling.RESTORED), (1, 0.5))
    )
    padded = np.column_stack([rows, np.ones(500)])
    assert_allclose(clean, padded @ np.linalg.lstsq(padded, taught)[0], atol=1e-3)
    assert_allclose(np.square(head - clean).sum(), np.square(taught - clean).sum() / 2, rtol=1e-4)
    assert np.array_equal(head, again) and not np.allclose(head, other)


@pytest.mark.parametrize(
    "rows", [np.zeros((5, 4)), np.full((5, 4), np.nan), np.ones((1, 4)), 1e-9 * np.eye(5, 4)]
)
def test_dead_or_wrecked_features_still_give_a_head_that_can_be_sent(rows):
    head = mimic(rows, 50 * np.random.default_rng(0).normal(size=(len(rows), 2)), seed=0)
    tensors.check(head, {"weight": ("float32", (2, 4)), "bias": ("float32", (2,))})


@pytest.mark.parametrize("weights", ["equal", "balanced"])
def test_under_balanced_accuracy_a_head_forgets_its_sites_prevalence(weights):
    settings = "valuation.metric=balanced-accuracy", f"training.class_weights={weights}"
    study = study_of(2, "model.kind=linear", "training.rounds=10", *settings)
    blank = Dataset(np.zeros((200, 6), np.float32), np.array([0] * 9 + [1]).repeat(20))
    bias = site_head(study, first := first_weights(study), first, blank, "a")["bias"]
    assert abs(bias[0] - bias[1]) * distilling.TEMPERATURE < 0.3  # the log odds are 2.2


def test_the_method_decides_the_votes_and_the_format_decides_the_default():
    def chosen(*settings):
        study = any_study(2, *settings)
        return study.method, study.votes_by_size, study.has_blind_heads

    older = "format=1", "valuation.method=auto"
    assert chosen() == chosen("privacy.epsilon=3") == ("private", True, True)
    assert chosen("valuation.weighting=equal") == ("private", False, True)
    assert chosen("valuation.method=distilled") == ("distilled", True, True)
    assert chosen(*older) == ("distilled", True, False)
    assert chosen("valuation.method=paper") == ("paper", False, False)
    assert chosen(*older, "privacy.epsilon=3") == ("paper", False, False)
    with pytest.raises(InputError, match="does not cover"):
        chosen("privacy.epsilon=3", "valuation.method=distilled")
