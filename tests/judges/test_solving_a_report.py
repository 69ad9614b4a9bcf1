"""Tries to get a small judge's outcomes out of its report, by choosing the heads that it values."""

from itertools import product

import numpy as np
import pytest

from safe_tui.data import Dataset
from safe_tui.learning.networks import first_weights
from safe_tui.steps.judge import Judge
from safe_tui.steps.lineup import Lineup
from safe_tui.steps.step import FIRST_MODEL, MODEL, Work, head_of
from safe_tui.study.file import build_study
from safe_tui.valuation import singling_out, value

WIDTH, TARGET = 4, 3
"""The last column is 1 for the target alone, as a rare category would be."""


def study_of(metric):
    names = [f"x{n}" for n in range(WIDTH)]
    features = [{"name": name, "kind": "number", "centre": 0, "scale": 1} for name in names]
    data = {"label": "died", "classes": {"no": ["0"], "yes": ["1"]}, "features": features}
    rules = {"judges": "sites", "metric": metric}
    return build_study({"sites": list("abcd"), "data": data, "valuation": rules}, "a test")


def judge_of(patients, seed):
    """Each number is followed by its mark of a missing value."""
    random, inputs = np.random.default_rng(seed), np.zeros((patients, 2 * WIDTH), np.float32)
    inputs[:, :-2:2] = random.normal(size=(patients, WIDTH - 1))
    inputs[TARGET, -2] = 1
    return Dataset(inputs, random.permutation(np.arange(patients) % 2))


def head(weights):
    weight = np.zeros((2, 2 * WIDTH), np.float32)
    weight[1, ::2] = weights
    return {"weight": weight, "bias": np.zeros(2, np.float32)}


def report(study, test, *weights):
    heads = dict(zip(study.sites, map(head, weights), strict=False))
    inputs = dict.fromkeys((MODEL, FIRST_MODEL), first_weights(study))
    inputs |= {head_of(site): each for site, each in heads.items()}
    work = Work("a", test, 1, inputs, test=test, players=dict.fromkeys(heads, 100))
    return Judge(study).make(work).opinion


AIMED = {
    "alone": ([0, 0, 0, 0], [0, 0, 0, 30]),
    "beside its twin": ([1, -1, 0.5, 0], [1, -1, 0.5, 30]),
}


def guesses_right(metric, weights, runs=20):
    """The second head is sure that the target died, and else equals the first."""
    study, right = study_of(metric), 0
    for seed in range(runs):
        test = judge_of(24, seed)
        plain, aimed = report(study, test, *weights).per_site.values
        right += (aimed > plain) == test.labels[TARGET]
    return right


@pytest.mark.parametrize("weights", AIMED.values(), ids=AIMED)
@pytest.mark.parametrize("metric", ["auroc", "brier", "accuracy"])
def test_a_head_aimed_at_one_patient_gives_the_report_of_one_that_is_not(metric, weights):
    study = study_of(metric)
    for seed in range(3):
        test = judge_of(24, seed)
        aimed, plain = report(study, test, *weights), report(study, test, weights[0], weights[0])
        # That spread also reads the size of the heads' weights, which their author knows.
        assert aimed.model_copy(update={"noise_spread": plain.noise_spread}) == plain


@pytest.mark.parametrize("weights", AIMED.values(), ids=AIMED)
def test_without_levelling_that_head_would_give_the_outcome_away(monkeypatch, weights):
    monkeypatch.setattr(singling_out, "levelled", lambda outputs, *rest: outputs)
    assert guesses_right("brier", weights, runs=10) == 10


def test_levelling_leaves_honest_heads_as_they_are():
    for seed, patients, sureness in product(range(20), (10, 30, 300), (0.3, 3, 10)):
        random = np.random.default_rng(seed)
        weights = sureness * (1 + random.normal(size=(5, 6)) / 4) / 6**0.5
        risks = 1 / (1 + np.exp(-weights @ random.normal(size=(6, patients))))
        outputs = np.stack([1 - risks, risks], axis=2).astype(np.float32)
        if patients > 10 or sureness < 10:  # sure heads may set under a third of 10 apart
            assert (singling_out.levelled(outputs, np.arange(patients)) == outputs).all()


def test_what_remains_a_head_that_also_moves_the_others_a_little_tells_of_one_patient():
    assert guesses_right("brier", ([0.1, 0, 0, 0], [0.11, 0, 0, 0.3])) >= 17


def test_what_remains_whoever_knows_all_of_a_small_judges_inputs_can_solve_its_outcomes():
    study, test = study_of("brier"), judge_of(10, seed=0)
    weights = np.random.default_rng(0).normal(size=(3, WIDTH))
    said = report(study, test, *weights).per_site.values
    heads = dict(zip(study.sites, map(head, weights), strict=False))
    lineup = Lineup(study, first_weights(study), heads, dict.fromkeys(heads, 100))
    outputs = lineup.play(test).probabilities

    def fits(labels):
        found = value(lineup.game(outputs, np.array(labels), None), metric="brier", workers=1)
        return [site.value for site in found.sites] == pytest.approx(said, abs=5e-5)

    assert list(filter(fits, product((0, 1), repeat=10))) == [tuple(test.labels)]
