"""Whole studies of a number and of survival, with a central test set and with judges."""

import asyncio
import csv

import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.duration.hazard_regression import PHReg

from coordinator.screens.app import CoordinatorApp
from institution_agent.commands.replaying import replay_site
from institution_agent.gain import Gain, measure_gain
from institution_agent.learner import Learner
from safe_tui.audit.auditing import audit
from safe_tui.audit.performance import require_performance
from safe_tui.audit.report import AuditError
from safe_tui.data import Dataset, load_dataset, write_table
from safe_tui.errors import OutOfTurnError
from safe_tui.homes.performance import Overview
from safe_tui.learning.measuring import central_performance, sample_of
from safe_tui.learning.networks import first_weights
from safe_tui.learning.training import train
from safe_tui.outcomes import outcome_of
from safe_tui.outcomes.concordance import concordance
from safe_tui.protocol import rules
from safe_tui.steps.judge import Judge
from safe_tui.steps.lineup import Lineup
from safe_tui.steps.measures import Measures
from safe_tui.steps.regression import fit_directly
from safe_tui.steps.step import FIRST_MODEL, MODEL, Work, head_of
from safe_tui.study.file import build_study
from tests.consortium import JUDGED, SITES, Consortium
from tests.learning import samples
from tests.performance.test_figures import TWO, drawn
from tests.performance.test_studies import status_of, words_of
from tests.screens.driving import SMALL, shows

KEYS = {
    "number": ("data.outcome=number",),
    "survival": ("data.outcome=survival", "data.time=days", "data.horizons=[100, 300]"),
}


def write_rows(path, outcome, rows, seed, is_split):
    """A cost in the millions, or follow-up that is often censored."""
    rng = np.random.default_rng(seed)
    age, marker = rng.normal(size=(2, rows))
    columns, effect = {"age": 60 + 10 * age, "marker": marker}, 0.6 * age - 0.8 * marker
    if outcome == "number":
        columns["outcome"] = 5e6 + 4e5 * (effect + 0.7 * rng.normal(size=rows))
    else:
        event_at, lost_at = rng.exponential(400 * np.exp(-effect)), rng.uniform(50, 900, rows)
        columns["days"], columns["outcome"] = np.minimum(event_at, lost_at), event_at < lost_at
    cells = {name: [f"{c:.10g}" for c in np.round(each * 1.0, 2)] for name, each in columns.items()}
    if is_split:
        cells["part"] = np.where(np.arange(rows) % 4, "train", "test").tolist()
    write_table(path, list(cells), zip(*cells.values(), strict=True))
    return path


@pytest.fixture(
    scope="module",
    params=[
        ("number", "linear", False),
        ("number", "mlp", True),
        ("survival", "mlp", False),
        ("survival", "linear", True),
    ],
    ids=lambda each: f"{each[0]}-{each[1]}-{'judged' if each[2] else 'central'}",
)
def study(request, tmp_path_factory):
    (outcome, kind, is_judged), folder = request.param, tmp_path_factory.mktemp("study")
    data = {
        site: write_rows(folder / f"{site}.csv", outcome, 400, seed, is_judged)
        for seed, site in enumerate(SITES, 1)
    }
    test = write_rows(folder / "test.csv", outcome, 300, 0, is_judged)
    settings = *KEYS[outcome], f"model.kind={kind}", *[JUDGED, "data.split=part"] * is_judged
    found = Consortium(folder, *settings, data=data, test=test)
    asyncio.run(found.run())
    return found


def rows_to_test(study):
    agreed = study.state().study
    if not agreed.is_judged:
        return [load_dataset(study.test, agreed.data)]
    sites = ((study.agent_home(s), load_dataset(study.data[s], agreed.data)) for s in SITES)
    return [Learner.of(home, agreed, rows).held_back for home, rows in sites]


def test_the_figures_are_those_of_the_test_rows_and_near_a_pooled_fit(study):
    state, status, tests = study.state(), status_of(study), rows_to_test(study)
    agreed, whole = state.study, status["performance"]["overall"]
    model = study.home.current_study().tensors.load(state.model)
    found = [sample_of(agreed, model, test) for test in tests]
    everyone = [load_dataset(study.data[site], agreed.data) for site in SITES]
    inputs = np.concatenate([each.inputs[:, ::2] for each in everyone]).astype(float)
    labels = np.concatenate([each.labels for each in everyone])
    if agreed.data.time:
        effects = PHReg(labels[:, 0], inputs, labels[:, 1]).fit().params
        pooled = [np.exp(-np.exp(test.inputs[:, ::2] @ effects))[:, None] for test in tests]
        own = [concordance(each) for each in found]
        weights = [each.pairs / len(test.labels) for each, test in zip(own, tests, strict=True)]
        due = np.average([each.c_index for each in own], weights=weights)
        scores = map(outcome_of(agreed.data).score, pooled, (test.labels for test in tests))
        reported = whole["c_index"], status["scores"]["federated"]["c_index"]
        assert reported == pytest.approx((due, due), abs=6e-4)
        assert due > np.average([each.c_index for each in scores], weights=weights) - 0.02
        assert 0.75 < whole["observed_to_expected"] < 1.3
    else:
        fit = sm.OLS(labels, sm.add_constant(inputs)).fit()
        pooled = [fit.predict(sm.add_constant(t.inputs[:, ::2])) - t.labels for t in tests]
        errors = [each.output[:, 0] - each.targets for each in found]
        due, best = (np.sqrt(np.square(np.concatenate(each)).mean()) for each in (errors, pooled))
        reported = whole["rmse"], status["scores"]["federated"]["rmse"]
        assert reported == pytest.approx((due, due), rel=1e-3) and due < 1.05 * best
    assert not state.collapsed and not status["assessment"]["equal_shares"]
    assert len(status["performance"]["sites"]) == 3 * agreed.is_judged


def test_the_gain_is_counted_from_knowing_nothing_on_all_test_rows(study):
    state, tests = study.state(), rows_to_test(study)
    lineup = Lineup.of(state, study.home.current_study().tensors.load)
    games, found = [lineup.play(test) for test in tests], state.ending.assessment
    if state.study.data.time:
        assert found.baseline_score == 0.5
        ensembles = [lineup.outcome.ensemble_scores(game).c_index for game in games]
        assert found.score == pytest.approx(np.mean(ensembles), abs=0.015)  # on fewer pairs
    else:
        together = Dataset(
            *(np.concatenate([getattr(t, n) for t in tests]) for n in ("inputs", "labels"))
        )
        due = lineup.assess(lineup.play(together), workers=1)
        assert found.baseline_score == pytest.approx(due.baseline_score, abs=3e-3)
        shares = [[site.share for site in each.sites] for each in (found, due)]
        assert shares[0] == pytest.approx(shares[1], abs=1e-3)


def test_the_bundle_passes_the_audit_and_a_site_its_replay(study):
    is_judged = study.state().study.is_judged
    found = audit(study.export("bundle"), None if is_judged else study.test)
    assert not found.failures and found.values_checked and found.game_checked != is_judged
    verdicts = []
    replay_site(study.agent_home("north"), on_verdict=verdicts.append)
    assert {each.result for each in verdicts} == {"follows"}
    assert ("report" in {each.item for each in verdicts}) == is_judged


def test_the_audit_refuses_a_headline_that_is_two_steps_off(study):
    state = study.state()
    overview = Overview.of(state)
    found, headline = overview.performance, overview.headline
    changed = {headline.key: headline.figure - 2 * 10.0**-headline.decimals}
    claimed = found.model_copy(update={"overall": found.overall.model_copy(update=changed)})
    require_performance(state.study, found, found)
    with pytest.raises(AuditError, match=headline.key):
        require_performance(state.study, claimed, found)
    scores = state.federated
    assert not scores.is_near(scores.model_copy(update=changed), 1e-5)


async def test_status_the_files_and_the_console_show_the_same_figures(study):
    overview = Overview.of(study.state())
    whole, (curve, *_) = overview.lines[0], overview.curves
    headline = f"{overview.headline.title} {whole.figure(overview.headline)}"
    assert headline in " ".join(words_of(study).split())
    results = study.agent_home("south").joined().results
    first = next(csv.DictReader((results / "performance.csv").read_text().splitlines()))
    assert float(first["figure"]) == overview.headline.figure
    points = list(csv.DictReader((results / "calibration.csv").read_text().splitlines()))
    assert curve.points[0].observed in [float(point["observed"]) for point in points]
    app = CoordinatorApp(study.home)
    async with app.run_test(size=SMALL) as pilot:
        await pilot.press("6")
        await shows(app, whole.figure(overview.headline), overview.point(curve.points[0].predicted))
        await pilot.resize_terminal(160, 45)
        await shows(app, "Calibration and notes", overview.point(curve.points[-1].observed))


def test_the_rules_refuse_the_figures_of_another_outcome(study):
    state = study.state()
    others = TWO.of_test_set(drawn(Overview.of(state).performance.overall.rows, seed=0), {})
    honest, state.ending = state.ending, None
    if state.study.is_judged:
        summed = state.rounds[Measures.name, 1]
        honest, summed.combined = summed.combined, None
        gain = Gain.load(study.agent_home("north").joined().gain)
        assert gain.difference.title in gain.verdict()
    rules.check(state, honest)
    with pytest.raises(OutOfTurnError, match="Rule 'figures'"):
        rules.check(state, honest.model_copy(update={"performance": others}))


@pytest.mark.parametrize("keys", [samples.NUMBER, samples.SURVIVAL], ids=KEYS)
def test_default_training_stays_finite_and_calibrated_on_a_wide_table_of_like_columns(keys):
    columns = [{"kind": "number", "name": f"x{n}", "centre": 0, "scale": 1} for n in range(100)]
    data = {"label": "y", "features": columns, **keys}
    agreed = build_study({"sites": list(SITES), "model": {"kind": "linear"}, "data": data}, "test")
    rows, rng = samples.rows_for(agreed, 1500), np.random.default_rng(0)
    inputs = np.zeros((1500, 200), np.float32)
    inputs[:, ::2] = 0.7 * (rows.inputs[:, :1] + rng.normal(size=(1500, 100)))
    rows, model = Dataset(inputs, rows.labels), first_weights(agreed)
    for number in range(1, 6):
        model = train(agreed, model, rows, "north", number)
    found = central_performance(agreed, model, rows).overall
    if agreed.data.time:
        assert found.c_index > 0.6 and 0.7 < found.observed_to_expected < 1.4
    else:
        assert found.r2 > 0.15


@pytest.mark.parametrize(
    ("keys", "scores", "collapsed"),
    [
        (samples.NUMBER, [-3, -3.4, 0.1, 0.4, 0.35], []),
        (samples.NUMBER, [0.4, 0.1, 0.4], [2]),
        (samples.NUMBER, [0.0, 0.0], [2]),
        (samples.SURVIVAL, [0.45, 0.7, 0.65], []),
        (samples.SURVIVAL, [0.8, 0.6, 0.8], [2]),
        (samples.SURVIVAL, [0.5, 0.52], [2]),
    ],
)
def test_a_far_fall_or_a_last_model_that_knows_nothing_is_a_collapse(keys, scores, collapsed):
    outcome, best, found = outcome_of(samples.study_with(keys).data), {}, []
    for number, score in enumerate(scores, 1):
        measured = outcome.measures(**dict.fromkeys(outcome.measures.model_fields, score))
        found += [number] * outcome.follow(measured, best, is_last=number == len(scores))
    assert found == collapsed


def test_a_judges_whole_report_does_not_say_how_far_out_an_outlier_lies():
    agreed = samples.study_with(
        samples.NUMBER, JUDGED, "model.kind=linear", "privacy.epsilon=false"
    )
    first, rng = first_weights(agreed), np.random.default_rng(1)
    heads = {
        head_of(site): {"weight": np.float32(rng.normal(size=(1, 6))), "bias": np.float32([0])}
        for site in "ab"
    }

    def report(label):
        test = samples.rows_for(agreed, 20)
        test.labels[0] = label
        inputs = {MODEL: first, FIRST_MODEL: first, **heads}
        return Judge(agreed).make(Work("a", test, 1, inputs, test=test, players={"a": 99, "b": 99}))

    assert report(-44) == report(-49) != report(60)


@pytest.mark.parametrize(("own_rows", "words"), [(25, "federated"), (8, "too few, or too alike")])
def test_a_regression_is_compared_with_the_sites_own_fit_if_it_has_one(own_rows, words):
    agreed = samples.study_with(samples.NUMBER, "model.kind=regression", "privacy.epsilon=false")
    own, others, test = (samples.rows_for(agreed, n, seed=n) for n in (own_rows, 900, 2000))
    joint, _ = fit_directly(agreed, {"a": own, "b": others})
    gain = measure_gain(agreed, "a", own, test, first_weights(agreed), joint, None, lambda *_: None)
    assert words in gain.verdict() and ("Training alone" in gain.by_model()) == (own_rows == 25)
