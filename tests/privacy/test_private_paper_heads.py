"""The paper's heads under DP-SGD."""

import numpy as np
import pytest

from safe_tui.data import Dataset
from safe_tui.learning.private import accounting
from safe_tui.learning.private import noise as private_noise
from safe_tui.learning.private.head import fit
from safe_tui.models import tensors
from safe_tui.trust.draws import Draws
from tests.learning.samples import probabilities, rows_of
from tests.learning.samples import study_of as any_study

pytest.importorskip("opacus")

PRIVATE, BALANCED = "privacy.epsilon=3", "valuation.metric=balanced-accuracy"


def study_of(classes, *settings):
    return any_study(classes, "valuation.method=paper", *settings)


def fit_head(study, features, labels):
    return fit(study, features, Dataset(features, labels), Draws(bytes(32)))


def head_of(study, data):
    return fit_head(study, data.inputs.astype(np.float64), data.labels)


def overlapping(labels, seed):
    """Two classes whose best balanced accuracy is 0.77."""
    features = np.random.default_rng(seed).normal(size=(len(labels), 4))
    features[:, 0] += 1.5 * labels
    return features


@pytest.mark.parametrize("scale", [0.1, 1, 20])
def test_a_head_learns_from_features_of_any_usual_size(scale):
    study, data, test = study_of(3, PRIVATE), rows_of([0, 1, 2] * 100), rows_of([0, 1, 2] * 100, 1)
    head = fit_head(study, scale * np.float64(data.inputs), data.labels)
    assert np.mean(probabilities(head, scale * test.inputs).argmax(axis=1) == test.labels) > 0.9


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [0, 1e30, 1e300, np.inf, np.nan])
def test_any_rows_give_a_head_of_the_usual_form_without_a_warning(value):
    head = fit_head(study_of(3, PRIVATE, BALANCED), np.full((1, 5), float(value)), np.array([2]))
    tensors.check(head, {"weight": ("float32", (3, 5)), "bias": ("float32", (3,))})


@pytest.mark.parametrize("metric", ["accuracy", "balanced-accuracy"])
def test_rows_and_class_counts_reach_a_head_only_through_accounted_sums(metric, monkeypatch):
    study = study_of(2, PRIVATE, f"valuation.metric={metric}")
    schedule, real, released = accounting.schedules(study, 2048).head, private_noise.noised, []
    real_sample, rates = private_noise.sample, []

    def record(draws, total, deviation):
        released.append(real(draws, total, deviation))
        return released[-1]

    def sample(draws, rows, rate):
        rates.append(rate)
        return real_sample(draws, rows, rate)

    monkeypatch.setattr(private_noise, "noised", record)
    monkeypatch.setattr(private_noise, "sample", sample)
    first = head_of(study, rows_of([0] * 2000 + [1] * 48))
    assert len(released) == schedule.steps
    assert rates == [schedule.rate] * schedule.steps
    monkeypatch.setattr(private_noise, "noised", lambda draws, total, deviation: released.pop(0))
    assert tensors.encode(head_of(study, rows_of([1] * 2048, 1))) == tensors.encode(first)


@pytest.mark.parametrize("value", [3, -1e6])
def test_each_sum_of_a_head_has_the_calibrated_noise_for_what_one_row_adds(value, monkeypatch):
    study, real, ratios = study_of(2, PRIVATE, BALANCED), private_noise.noised, []

    def record(draws, total, deviation):
        ratios.append(total.norm().item() / deviation)
        return real(draws, total, deviation)

    monkeypatch.setattr(private_noise, "noised", record)
    for label in 0, 1:
        fit_head(study, np.full((1, 5), float(value)), np.array([label]))
    assert max(ratios) == pytest.approx(1 / accounting.schedules(study, 1).head.noise, rel=1e-5)


def test_balanced_accuracy_or_the_studys_weights_make_a_head_find_a_rare_class():
    labels, test = np.int64(np.arange(1000) % 10 == 0), np.arange(2000) % 2

    def balanced_accuracy(*settings):
        head = fit_head(study_of(2, PRIVATE, *settings), overlapping(labels, 0), labels)
        return np.mean(probabilities(head, overlapping(test, 1)).argmax(axis=1) == test)

    assert balanced_accuracy() < 0.68
    assert balanced_accuracy(BALANCED) > 0.73
    assert balanced_accuracy("training.class_weights={1 = 9}") > 0.73
