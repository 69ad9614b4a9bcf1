"""Blind heads that are differentially private for each patient."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from safe_tui.data import Dataset
from safe_tui.learning.networks import first_weights, random_weights
from safe_tui.learning.private import accounting
from safe_tui.learning.private import noise as private_noise
from safe_tui.learning.private.accounting import Schedule
from safe_tui.learning.private.blind_head import fit_private_head
from safe_tui.learning.private.sums import NoisedSums
from safe_tui.learning.scoring import head_outputs
from safe_tui.models import tensors
from safe_tui.simulation.dealing import NOISY_SITE, deal_digits
from safe_tui.simulation.scenario import read_deal
from safe_tui.steps.heads import Heads
from safe_tui.steps.lineup import Lineup
from safe_tui.steps.step import FIRST_MODEL, MODEL, Work
from safe_tui.study.file import build_study, chosen_keys
from tests.consortium import PAPER, seeded_keys
from tests.learning.samples import (
    NUMBER,
    SURVIVAL,
    probabilities,
    rows_for,
    rows_of,
    study_of,
    study_with,
)

BALANCED, BRIER = "valuation.metric=balanced-accuracy", "valuation.metric=brier"
PRETRAINED = "model.pretrained=sha256:" + "0" * 64
WILD = [0, 1e-30, -1e6, 3e38, np.inf, np.nan]


def head_of(study, data, seed=0):
    return fit_private_head(study, random_weights(study), data, seeded_keys(seed)())


def image_study(size, *settings):
    data = {"kind": "image", "label": "y", "classes": [[0], [1], [2]], "size": size, "channels": 1}
    data |= {"intensity": "type", "mean": 0.5, "std": 0.25}
    keys = chosen_keys(None, None, ("model.width=2", "training.rounds=1", *settings))
    return build_study({"sites": ["a", "b"], "data": data} | keys, "test")


def sums_of(study, data, monkeypatch, answers=None):
    """The head, and each sum before its noise, with its deviation and what came of it."""
    real, seen = private_noise.noised, []

    def noised(draws, total, deviation):
        told = answers[len(seen)][2] if answers else real(draws, total, deviation)
        seen.append((total.numpy().copy(), deviation, told))
        return told

    with monkeypatch.context() as patch:
        patch.setattr(private_noise, "noised", noised)
        return head_of(study, data), seen


@pytest.mark.parametrize(
    "settings",
    [(), (BALANCED,), (BRIER, "training.class_weights=balanced"), ("privacy.epsilon=3",)],
)
def test_rows_and_labels_reach_a_head_only_through_the_noised_sums(settings, monkeypatch):
    study = study_of(3, *settings)
    head, seen = sums_of(study, rows_of([0] * 90 + [1] * 10), monkeypatch)
    others = replace(rows_of([2] * 300, 1), patients=np.arange(300) % 100)
    again, seen_again = sums_of(study, others, monkeypatch, seen)
    assert tensors.encode(again) == tensors.encode(head)
    assert [each[1] for each in seen_again] == [each[1] for each in seen]


@pytest.mark.parametrize("settings", [(), (BALANCED,), (BRIER,), ("privacy.epsilon=3",)])
@pytest.mark.parametrize("value", [*WILD, 2])
def test_one_patient_with_many_rows_costs_at_most_the_budget(settings, value, monkeypatch):
    study, others = study_of(2, *settings), rows_of([0, 1] * 20)

    def with_patient(value, rows):
        inputs = np.vstack([others.inputs, np.full((rows, 6), value, np.float32)])
        labels, patients = np.append(others.labels, [1] * rows), np.arange(40 + rows).clip(max=40)
        return Dataset(inputs, labels, patients=patients)

    _, seen = sums_of(study, with_patient(value, 500), monkeypatch)
    _, without = sums_of(study, with_patient(np.nan, 1), monkeypatch, seen)
    moves = [np.linalg.norm(a[0] - b[0]) / a[1] for a, b in zip(seen, without, strict=True)]
    assert np.linalg.norm(moves) <= (1 + 1e-9) / accounting.head_noise(study)


ONE_SCORE = [
    pytest.param(outcome, settings, id=f"{outcome['outcome']} {' '.join(settings)}")
    for outcome in (NUMBER, SURVIVAL)
    for settings in ((), ("model.kind=regression",), ("privacy.epsilon=3", PAPER))
]


@pytest.mark.parametrize(("outcome", "settings"), ONE_SCORE)
def test_numbers_and_times_reach_a_head_only_through_the_noised_sums(
    outcome, settings, monkeypatch
):
    study = study_with(outcome, *settings)
    head, seen = sums_of(study, rows_for(study, 100), monkeypatch)
    others = replace(rows_for(study, 300, 1), patients=np.arange(300) % 100)
    again, seen_again = sums_of(study, others, monkeypatch, seen)
    assert tensors.encode(again) == tensors.encode(head)
    assert [each[1] for each in seen_again] == [each[1] for each in seen]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("outcome", "settings"), ONE_SCORE)
def test_no_number_or_time_of_one_patient_costs_more_than_the_budget(
    outcome, settings, monkeypatch
):
    study = study_with(outcome, *settings)
    others = rows_for(study, 40)

    def with_patient(value, target, rows):
        inputs = np.vstack([others.inputs, np.full((rows, 6), value, others.inputs.dtype)])
        labels = np.concatenate(
            [others.labels, [[target, 1] if study.data.time else target] * rows]
        )
        return Dataset(inputs, labels, patients=np.arange(40 + rows).clip(max=40))

    costs = []
    for value, target in [(2, 0), (-30, 4.9), (0, 1e100), (1e6, 0.5), (3e38, 70), (np.inf, 1)]:
        head, seen = sums_of(study, with_patient(value, target, 50), monkeypatch)
        tensors.check(head, Heads(study).layout)
        _, without = sums_of(study, with_patient(np.nan, 0, 1), monkeypatch, seen)
        moves = [np.linalg.norm(a[0] - b[0]) / a[1] for a, b in zip(seen, without, strict=True)]
        costs.append(np.linalg.norm(moves) * accounting.head_noise(study))
    assert 0.7 < max(costs) <= 1 + 1e-9


@pytest.mark.parametrize("outcome", [NUMBER, SURVIVAL])
def test_the_papers_head_of_one_score_is_accounted_as_the_sums_that_make_it(outcome):
    study = study_with(outcome, "privacy.epsilon=3", PAPER)
    work = Work(
        "a", data := rows_for(study, 2000), 1, {MODEL: random_weights(study)}, key=bytes(32)
    )
    made = fit_private_head(study, random_weights(study), data, bytes(32))
    assert tensors.encode(Heads(study).make(work)) == tensors.encode(made)
    assert accounting.schedules(study, 2000).head == Schedule(1, 1, accounting.head_noise(study))


@pytest.mark.parametrize(
    ("outcome", "settings"),
    [*((None, each) for each in [(), (BALANCED,), (BRIER,), ("privacy.epsilon=3",)]), *ONE_SCORE],
)
def test_the_sums_spend_exactly_the_budget(outcome, settings, monkeypatch):
    real, bounds = NoisedSums.mean, []

    def mean(self, question, bound, share):
        bounds.append(bound)
        return real(self, question, bound, share)

    monkeypatch.setattr(NoisedSums, "mean", mean)
    study = study_with(outcome, *settings) if outcome else study_of(2, *settings)
    _, seen = sums_of(study, rows_for(study, 40) if outcome else rows_of([0, 1] * 20), monkeypatch)
    costs = [bound / deviation for bound, (_, deviation, _) in zip(bounds, seen, strict=True)]
    assert np.linalg.norm(costs) == pytest.approx(1 / accounting.head_noise(study), rel=1e-12)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", WILD)
@pytest.mark.parametrize("factor", [0, 1e-20, 1, 1e4])
def test_any_rows_under_any_first_model_give_a_head_without_a_warning(value, factor):
    study = image_study([8, 8], BALANCED)
    first = {name: np.float32(factor) * each for name, each in random_weights(study).items()}
    data = Dataset(np.full((3, 1, 8, 8), value, np.float32), np.array([2, 2, 0]))
    tensors.check(fit_private_head(study, first, data), Heads(study).layout)


@pytest.mark.parametrize("method", ["private", "distilled"])
@pytest.mark.parametrize("source", ["model.pretrained=false", PRETRAINED])
@pytest.mark.parametrize(
    ("kind", "size"),
    [
        *((kind, [9, 12]) for kind in ("linear", "mlp", "cnn", "resnet18")),
        *((kind, [4, 8, 8]) for kind in ("mlp", "mc3-18")),
        ("cnn", [70, 20]),
    ],
)
def test_each_architecture_gives_a_head_of_the_declared_layout(kind, size, source, method):
    study = image_study(size, f"model.kind={kind}", source, f"valuation.method={method}")
    inputs = np.random.default_rng(0).standard_normal((6, 1, *size), np.float32)
    first, step = random_weights(study), Heads(study)
    head = step.make(Work("a", Dataset(inputs, np.arange(6) % 3), 1, {FIRST_MODEL: first}))
    tensors.check(head, step.layout)
    assert head_outputs(study, first, [head], inputs).shape == (1, 6, 3)


@pytest.mark.parametrize(("scale", "shift"), [(0.05, 0), (1, 0), (20, 0), (1, 10)])
def test_a_head_learns_from_features_of_any_usual_size_and_place(scale, shift):
    data, test = (rows_of([0, 1, 2] * 100, seed) for seed in (0, 1))
    head = head_of(study_of(3), replace(data, inputs=scale * data.inputs + shift))
    assert np.mean(probabilities(head, scale * test.inputs + shift).argmax(1) == test.labels) > 0.9


def test_a_site_of_one_class_names_it_and_a_site_of_ten_patients_is_unsure():
    study, test = study_of(3), rows_of([0, 1, 2] * 100, 1).inputs
    said = probabilities(head_of(study, rows_of([1] * 200)), test)
    assert said.mean(axis=0).argmax() == 1
    heads = (head_of(study, rows_of([0, 1] * 5, seed), seed) for seed in range(20))
    # Over draws of noise, since a single one can pass 0.7.
    assert np.mean([probabilities(head, test).max(axis=1) for head in heads]) < 0.6


def overlapping(labels, seed):
    """Two classes whose best balanced accuracy is 0.77."""
    inputs = np.random.default_rng(seed).standard_normal((len(labels), 6), np.float32)
    inputs[:, 0] += 1.5 * labels
    return Dataset(inputs, labels)


def test_balanced_accuracy_or_the_studys_weights_make_a_head_find_a_rare_class():
    data = overlapping(np.int64(np.arange(1000) % 10 == 0), 0)
    test = overlapping(np.arange(2000) % 2, 1)

    def balanced_accuracy(*settings):
        said = probabilities(head_of(study_of(2, *settings), data), test.inputs)
        return np.mean(said.argmax(axis=1) == test.labels)

    assert balanced_accuracy() < 0.68
    assert balanced_accuracy(BALANCED) > 0.73
    assert balanced_accuracy("training.class_weights=balanced") > 0.73
    assert balanced_accuracy("training.class_weights={1 = 9}") > 0.73


def test_under_the_brier_score_a_head_is_calibrated():
    data, test = (overlapping(np.int64(np.arange(2000) % 5 == 0), seed) for seed in (0, 1))
    risks = probabilities(head_of(study_of(2, BRIER), data), test.inputs)[:, 1]
    true = 1 / (1 + 4 * np.exp(1.125 - 1.5 * test.inputs[:, 0]))
    assert abs(risks - true).mean() < 0.03


def test_a_head_loads_neither_opacus_nor_scikit_learn():
    script = """
import sys
from safe_tui.learning.networks import random_weights
from safe_tui.learning.private.blind_head import fit_private_head
from tests.learning.samples import rows_of, study_of

for study in study_of(2), study_of(2, "privacy.epsilon=3"):
    fit_private_head(study, random_weights(study), rows_of([0, 1]))
assert not {"opacus", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("seed", [0, 1])
def test_the_demos_noisy_site_comes_last_under_twenty_draws_of_noise(seed):
    keys = chosen_keys(None, "digit", [f"training.seed={seed}"])
    deal = deal_digits(None, np.random.default_rng(seed))
    scenario = read_deal(deal, keys, (), None, lambda *lines: None, ())
    first, new_key = first_weights(scenario.study), seeded_keys(0)
    for _ in range(20):
        heads = {
            site: fit_private_head(scenario.study, first, data, new_key())
            for site, data in scenario.sites.items()
        }
        lineup = Lineup(scenario.study, first, heads, scenario.patients)
        sites = lineup.assess(lineup.play(scenario.test), workers=1).sites
        assert min(sites, key=lambda site: site.gain).name == NOISY_SITE
