"""Heads for a number and for survival, and the heads of a regression."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import ElasticNet

from safe_tui.learning.exact_head import fit_exactly
from safe_tui.learning.likelihoods import LIKELIHOODS, likelihood_of
from safe_tui.learning.networks import first_weights
from safe_tui.learning.private.blind_head import fit_private_head, logit_noise
from safe_tui.learning.scoring import head_outputs
from safe_tui.models import tensors
from safe_tui.outcomes import OUTCOMES, outcome_of
from safe_tui.steps.heads import Heads
from safe_tui.steps.step import FIRST_MODEL, MODEL, Work
from tests.consortium import seeded_keys
from tests.learning.samples import (
    NUMBER,
    SURVIVAL,
    rows_for,
    rows_of,
    study_of,
    study_with,
    truth_for,
)

REGRESSION = "model.kind=regression"
outcomes = pytest.mark.parametrize("outcome", [NUMBER, SURVIVAL], ids=["number", "survival"])
methods = pytest.mark.parametrize("method", ["private", "distilled", "paper"])


def head_and_output(study, data, inputs):
    first, step = first_weights(study), Heads(study)
    head = step.make(Work("a", data, 1, {FIRST_MODEL: first, MODEL: first}, key=bytes(32)))
    tensors.check(head, step.layout)
    return head, head_outputs(study, first, [head], inputs)[0]


def test_every_outcome_has_a_likelihood():
    assert LIKELIHOODS.keys() == OUTCOMES.keys()


@pytest.mark.parametrize("outcome", [None, NUMBER, SURVIVAL])
def test_a_head_has_the_loss_and_the_gradient_of_a_network(outcome):
    study = study_with(outcome) if outcome else study_of(3)
    targets = (rows_for(study, 50) if outcome else rows_of(np.arange(50) % 3)).labels
    if study.data.time:
        targets[:6] = [[0, 1], [0, 0], [1, 1], [2, 0], [5, 1], [5.1, 1]]
    likelihood = likelihood_of(study.data)
    logits = np.random.default_rng(0).normal(size=(50, likelihood.width))
    tensor = torch.tensor(logits, requires_grad=True)
    losses = outcome_of(study.data).losses(tensor, torch.tensor(targets))
    losses.sum().backward()
    np.testing.assert_allclose(likelihood.losses(logits, targets), losses.detach(), atol=1e-12)
    gradient = likelihood.expected(logits, targets) - likelihood.observed(targets)
    np.testing.assert_allclose(gradient, tensor.grad, atol=1e-12)


def test_an_exact_head_for_a_number_is_scikit_learns_elastic_net():
    study = study_with(NUMBER, REGRESSION)
    data, likelihood = rows_for(study, 200), likelihood_of(study.data)
    weight, bias = fit_exactly(likelihood, data.inputs, data.labels, l1=30, l2=10)
    net = ElasticNet(40 / 200, l1_ratio=0.75, tol=1e-10).fit(data.inputs, (data.labels - 50) / 10)
    np.testing.assert_allclose(weight[0], net.coef_, atol=1e-5)
    assert bias[0] == pytest.approx(net.intercept_, abs=1e-3)


@outcomes
@methods
@pytest.mark.parametrize("kind", ["mlp", "regression"])
def test_a_head_is_near_the_truth_and_not_shrunk(outcome, method, kind):
    settings = f"valuation.method={method}", f"model.kind={kind}", "training.rounds=3"
    study = study_with(outcome, *settings)
    test = rows_for(study, 1000, 1).inputs
    head, said = head_and_output(study, rows_for(study, 2000), test)
    true = truth_for(study, test)
    assert (head["weight"] == head["weight"][0]).all()
    assert np.square(said - true).mean() < 0.1 * true.var(axis=0).mean()
    assert np.polyfit(said[:, -1], true[:, -1], 1)[0] == pytest.approx(1, abs=0.15)


@pytest.mark.filterwarnings("error")
@methods
@pytest.mark.parametrize("outcome", [None, NUMBER, SURVIVAL])
@pytest.mark.parametrize("far", [1e3, 1e9, 1e100])
def test_a_far_outlier_in_one_column_does_not_stop_a_regressions_head_learning_the_others(
    outcome, method, far
):
    settings = REGRESSION, f"valuation.method={method}"
    study = study_with(outcome, *settings) if outcome else study_of(2, *settings)
    data = rows_for(study, 500) if outcome else rows_of([0, 1] * 250)
    wild = data.inputs.astype(np.float64)
    wild[7, 4] = far
    _, usual = head_and_output(study, data, data.inputs)
    _, said = head_and_output(study, replace(data, inputs=wild), data.inputs)
    assert np.corrcoef(said[:, -1], usual[:, -1])[0, 1] > 0.95


@pytest.mark.filterwarnings("error")
@methods
@pytest.mark.parametrize("target", [[0, 0], [0, 1], [0.5, 0], [9, 0], [0.01, 1]])
def test_a_site_whose_patients_all_end_alike_still_makes_a_head(method, target):
    study = study_with(SURVIVAL, f"valuation.method={method}", "training.rounds=2")
    data = replace(rows_for(study, 100), labels=np.tile(np.float64(target), (100, 1)))
    _, said = head_and_output(study, data, data.inputs)
    if any(target):
        assert (said[:, 0].mean() < 0.5) == target[1]


@outcomes
@pytest.mark.parametrize("patients", [60, 600])
def test_the_noise_that_intervals_assume_is_about_what_a_head_has(outcome, patients):
    study, new_key = study_with(outcome), seeded_keys(0)
    data, first, likelihood = (
        rows_for(study, patients),
        first_weights(study),
        likelihood_of(study.data),
    )
    heads = [fit_private_head(study, first, data, new_key()) for _ in range(30)]
    scores = [likelihood.score(data.inputs @ each["weight"].T + each["bias"]) for each in heads]
    assumed = np.linalg.norm(logit_noise(study, [patients], np.full(3, 1 / 3)))
    assert 0.8 < assumed / np.sqrt(np.var(scores, axis=0).mean()) < 2


@pytest.mark.parametrize("epsilon", [8, 1])
def test_noise_does_not_make_a_tiny_sites_head_much_worse_than_the_mean(epsilon):
    study, new_key = study_with(NUMBER, f"heads.epsilon={epsilon}"), seeded_keys(0)
    first, test = first_weights(study), rows_for(study, 500, 99)
    heads = [fit_private_head(study, first, rows_for(study, 15, n), new_key()) for n in range(20)]
    errors = np.square(head_outputs(study, first, heads, test.inputs)[..., 0] - test.labels)
    assert errors.mean(axis=1).max() < 1.5 * np.square(test.labels - 50).mean()
