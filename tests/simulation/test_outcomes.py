"""Simulations of a number and of survival, by FedAvg and by regression."""

import json
from itertools import combinations

import numpy as np
import pytest

from safe_tui.data import Dataset, write_table
from safe_tui.errors import InputError
from safe_tui.learning.networks import first_weights
from safe_tui.learning.scoring import predict
from safe_tui.simulation.dealing import deal_files
from safe_tui.simulation.experiment import Experiment
from safe_tui.simulation.retraining import Retraining
from safe_tui.simulation.running import run_study, trained_model
from safe_tui.simulation.scenario import Scenario, Source, prepare
from safe_tui.simulation.splits import split
from safe_tui.study.file import chosen_keys
from tests.consortium import call
from tests.learning.samples import NUMBER, SURVIVAL, rows_for, study_with
from tests.valuation import reference

OUTCOMES = {"number": NUMBER, "survival": SURVIVAL}
KEYS = {"number": ["data.outcome=number"], "survival": ["data.time=days"]}
REGRESSION = "model.kind=regression"


def scenario_of(outcome, *settings, sizes=(150, 100, 80)):
    study = study_with(OUTCOMES[outcome], 'sites=["a", "b", "c"]', *settings)
    sites = {site: rows_for(study, sizes[at], at) for at, site in enumerate(study.sites)}
    return Scenario(study, sites, rows_for(study, 90, seed=9))


def write_rows(path, outcome, count=900):
    """The last column marks a quarter of the rows as the test part."""
    data = rows_for(study_with(OUTCOMES[outcome]), count)
    header = ["a", "b", "c", *(["y"] if outcome == "number" else ["days", "y"]), "fold"]
    figures = np.column_stack([data.inputs[:, ::2], data.labels]).tolist()
    rows = [
        [*(f"{x:.4g}" for x in row), "train" if at % 4 else "test"]
        for at, row in enumerate(figures)
    ]
    write_table(path, header, rows)
    return path


def prepared(folder, outcome, *settings, split="iid"):
    source = Source([write_rows(folder / "rows.csv", outcome)], split, 3)
    return prepare(source, chosen_keys(None, "y", [*KEYS[outcome], *settings]))


@pytest.mark.parametrize("judges", ["coordinator", "sites"])
@pytest.mark.parametrize("kind", ["linear", "regression"])
@pytest.mark.parametrize("outcome", OUTCOMES)
def test_a_study_is_valued_by_its_outcomes_metric(tmp_path, outcome, kind, judges):
    settings = f"model.kind={kind}", f"valuation.judges={judges}", "valuation.method=distilled"
    rounds = ["training.rounds=4"] * (kind == "linear")
    scenario = prepared(tmp_path, outcome, *settings, *rounds, split="noise")
    found = run_study(scenario, workers=1)
    assert found.assessment.valuation.metric == {"number": "squared-error"}.get(outcome, "c-index")
    assert not found.assessment.equal_shares and found.federated
    assert (found.fit is not None) == (kind == "regression")
    assert bool(found.assessment.by_judge) == (judges == "sites")


def test_a_site_earns_less_the_more_of_its_numbers_are_wrong(tmp_path):
    scenario = prepared(tmp_path, "number", REGRESSION, "valuation.method=distilled", split="noise")
    clean, noisy, noisiest = run_study(scenario, workers=1).assessment.sites
    assert clean.share > noisy.share > noisiest.share


def test_the_rows_that_a_split_marks_are_the_test_set(tmp_path):
    for settings in ([], ["data.split=fold"]):
        scenario = prepared(tmp_path, "survival", *settings)
        assert (scenario.test_rows, sum(scenario.rows.values())) == (225, 675)
    assert prepared(tmp_path, "survival", "data.ignore=fold").test_rows == 180


def test_a_numbers_values_are_not_taken_for_classes_that_need_test_patients(tmp_path):
    rows = [[f"p{at}", str(at * 0.37), str(at % 12)] for at in range(300)]
    write_table(file := tmp_path / "rows.csv", ["id", "x", "y"], rows)

    def held(**section):
        rng = np.random.default_rng(0)
        return len(deal_files([file], "y", None, 1, rng, section={"patient": "id", **section}).test)

    assert (held(outcome="number"), held()) == (60, 120)


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_noise_gives_a_part_of_each_sites_patients_the_outcome_of_a_random_row(outcome):
    study = study_with(OUTCOMES[outcome])
    pool = rows_for(study, 900)
    pool = Dataset(np.arange(900)[:, None], pool.labels, patients=np.arange(900) // 3)
    sites = split(pool, study.data, "noise", "abc", np.random.default_rng(0))
    for data, part in zip(sites.values(), (0, 0.3, 0.6), strict=True):
        is_wrong = (data.labels != pool.labels[data.inputs[:, 0]]).reshape(len(data.labels), -1)
        assert is_wrong.any(axis=1).mean() == pytest.approx(part, abs=0.01)
        assert all(row in pool.labels.tolist() for row in data.labels.tolist()[:30])


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_label_skew_parts_low_from_high_numbers_and_events_from_censored_rows(outcome):
    study = study_with(OUTCOMES[outcome])
    pool = rows_for(study, 1000)
    sites = split(pool, study.data, "label-skew", "ab", np.random.default_rng(0)).values()
    middle = np.median(pool.labels)
    upper = [d.labels[:, 1] if study.data.time else d.labels > middle for d in sites]
    assert [each.mean() for each in upper] == pytest.approx([0.05, 0.95], abs=0.01)


def test_retraining_a_linear_regression_gives_the_values_of_least_squares_by_hand():
    scenario = scenario_of("number", REGRESSION)
    sites, test = list(scenario.sites.values()), scenario.test

    def columns(inputs):
        return np.column_stack([inputs[:, ::2], np.ones(len(inputs))])

    def worth(chosen):
        said = NUMBER["label_centre"]
        if chosen:
            inputs = np.vstack([sites[at].inputs for at in chosen])
            labels = np.concatenate([sites[at].labels for at in chosen])
            said = columns(test.inputs) @ np.linalg.lstsq(columns(inputs), labels)[0]
        return -np.mean((said - test.labels) ** 2) / NUMBER["label_scale"] ** 2

    (found,) = Retraining(scenario, [0], None).run(workers=1)
    due = reference.shapley(3, worth)
    assert [site.value for site in found.valuation.sites] == pytest.approx(due, abs=1e-9)


def test_a_coalition_with_too_few_events_is_worth_no_more_than_guessing(tmp_path):
    scenario = scenario_of("survival", REGRESSION, sizes=(150, 100, 12))
    study, test = scenario.study, scenario.test
    (found,) = Retraining(scenario, [0], tmp_path).run(workers=1)
    assert (found.unfitted, found.worths[0b100]) == (1, 0.5)
    pairs = reference.comparable_pairs(*test.labels.T)
    for first, second in combinations(range(3), 2):
        sites = {site: scenario.sites[site] for site in ("abc"[first], "abc"[second])}
        free = predict(study, trained_model(study, first_weights(study), sites), test.inputs)[:, -1]
        due = np.mean([free[case] < free[other] for case, other in pairs])
        assert found.worths[1 << first | 1 << second] == pytest.approx(due)
    again = Retraining(scenario, [0], tmp_path)
    assert len(again.done) == 7 and again.run() == [found]


def test_a_regression_ends_when_it_has_converged_and_resumes_from_its_rounds(tmp_path):
    scenario = scenario_of("survival", REGRESSION, "valuation.method=paper")
    first, second = (run_study(scenario, work_dir=tmp_path, workers=1) for _ in range(2))
    assert 3 < first.played.rounds < 10
    assert (second.fit, second.assessment) == (first.fit, first.assessment)
    assert second.played.seconds == first.played.seconds


def test_a_checkpoint_is_not_taken_for_that_of_other_horizons(tmp_path):
    usual = scenario_of("survival", "training.rounds=1")
    both = usual, usual.changed("data", horizons=[1, 2, 8])
    assert len({run_study(each, work_dir=tmp_path, workers=1).model_digest for each in both}) == 2


def test_a_regression_with_no_test_patients_has_a_fit_and_cannot_be_retrained(tmp_path):
    keys = "valuation.judges=sites", "data.test_share=0", "data.ignore=fold"
    scenario = prepared(tmp_path, "number", REGRESSION, *keys)
    answer = Experiment(scenario).run()
    assert answer["assessment"] is None and answer["regression"]["rows"] == 900
    with pytest.raises(InputError, match="no test patients"):
        Experiment(scenario, retrain=True).run()


def test_the_command_shows_a_cox_model_beside_its_shares_against_retraining(tmp_path):
    arguments = ["--data", write_rows(tmp_path / "rows.csv", "survival"), "--label=y", "--retrain"]
    arguments += ["--split=sizes", "--sites=3", "--set=data.time=days", f"--set={REGRESSION}"]
    arguments += ["--work-dir", tmp_path / "work", "--workers=1"]
    answer = json.loads(call("safe", "simulate", *arguments, "--json").stdout)
    estimates = {each["term"]: each["estimate"] for each in answer["coefficients"]}
    assert estimates == pytest.approx({"a": 0.6, "b": -0.4, "c": 0}, abs=0.15)
    assert "another-seed" not in {each["method"] for each in answer["comparison"]}
    shown = call("safe", "simulate", *arguments).stdout
    assert all(each in shown for each in ("hazard ratios", "C-index", "Against retraining all 7"))
