"""The sums over the sites give the fit on the pooled rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from safe_tui.data import Dataset
from safe_tui.learning.scoring import predict
from safe_tui.models import wide_sums
from safe_tui.regression.families import family_of
from safe_tui.regression.newton import Position, Surface, guarded
from safe_tui.regression.terms import Design, Role, Rows, terms_of
from safe_tui.steps.regression import fit_directly
from tests.regression.cohorts import MODELS, Cohort, assert_equal_fits, category, column, number


@pytest.mark.parametrize("clusters", [False, True])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("model", MODELS)
def test_each_model_equals_statsmodels(tmp_path, model, seed, clusters):
    # With ties, statsmodels' robust errors take Breslow's residuals. The next test has that case.
    cohort = Cohort.draw(model, seed, 150 * (seed + 1), ties=not clusters, clusters=clusters)
    fit, known = cohort.fit(tmp_path).fit, cohort.reference()
    assert_equal_fits(fit, known.params, known.bse)
    assert fit.errors == ("cluster-robust" if clusters else "model")
    ends = np.reshape(known.conf_int(), (-1, 2))
    assert_allclose([column(fit, "lower"), column(fit, "upper")], ends.T, rtol=1e-5)
    assert_allclose(column(fit, "p_value"), np.ravel(known.pvalues, order="F"), atol=1e-6)


def efron_gradient(matrix, days, events, coefficients, weights):
    """Of one stratum, with a weight for each row, as Therneau and Grambsch define it."""
    risks, gradient = weights * np.exp(matrix @ coefficients), 0
    for day in np.unique(days[events == 1]):
        tied = (days == day) & (events == 1)
        gradient += weights[tied] @ matrix[tied]
        for gone in np.arange(tied.sum()) / tied.sum():
            left = risks * (days >= day) * (1 - gone * tied)
            gradient -= weights[tied].mean() * (left @ matrix) / left.sum()
    return gradient


@pytest.mark.parametrize("seed", range(2))
def test_robust_errors_of_tied_times_follow_from_each_patients_influence(tmp_path, seed):
    cohort = Cohort.draw("cox", seed, 150, clusters=True)
    fit, known, own = cohort.fit(tmp_path).fit, cohort.reference(), cohort.columns
    influences = []
    for patient in np.unique(own["patient"]):
        rows = cohort.site == cohort.site[own["patient"] == patient][0]
        given = cohort.matrix()[rows], own["days"][rows], own["y"][rows], known.params
        nudge = 1e-5 * (own["patient"][rows] == patient)
        influences.append(efron_gradient(*given, 1 + nudge) - efron_gradient(*given, 1 - nudge))
    spread = np.array(influences) / 2e-5 @ np.linalg.inv(known.model.hessian(known.params))
    assert_equal_fits(fit, known.params, np.linalg.norm(spread, axis=0))
    assert_allclose(column(fit, "std_error"), known.bse, rtol=0.15)


@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e9, 0), (1, 1e6)])
@pytest.mark.parametrize("model", MODELS)
def test_a_column_may_be_in_any_units_whatever_its_scale_says(tmp_path, model, unit, origin):
    cohort = Cohort.draw(model, 0)
    known = cohort.reference()
    cohort.columns["age"] = cohort.columns["age"] * unit + origin
    cohort.features[0] = number("age")
    found = [each for each in cohort.fit(tmp_path).fit.coefficients if each.term == "age"]
    place = 0 if model == "cox" else 1
    assert_allclose([each.estimate * unit for each in found], known.params[place], rtol=1e-6)
    assert_allclose([each.std_error * unit for each in found], known.bse[place], rtol=1e-6)


@pytest.mark.parametrize("rows", [100, 1_000_000])
def test_the_sums_keep_their_precision_at_any_number_of_rows(rows):
    cohort = Cohort.draw("logistic", 1, rows)
    matrix, inputs = cohort.matrix()[:, :2], np.zeros((rows, 4))
    cohort.features, inputs[:, ::2] = [number("age"), number("smoker")], matrix
    parts = {code: cohort.site == code for code in range(3)}
    sites = {code: Dataset(inputs[own], cohort.columns["y"][own]) for code, own in parts.items()}
    known = cohort.reference(matrix)
    assert_equal_fits(fit_directly(cohort.study(), sites).fit, known.params, known.bse)


def test_words_add_up_to_the_sum_of_numbers_of_any_size():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(100, 500)) * 10.0 ** rng.integers(-7, 32, 500)
    words = wide_sums.to_words(numbers)
    assert abs(words).max() < wide_sums.SCALE.limit
    error = wide_sums.from_words(words.sum(axis=0)) - numbers.sum(axis=0)
    assert (abs(error) < 1e-14 * abs(numbers).sum(axis=0)).all()


@pytest.mark.parametrize("model", MODELS)
def test_a_ridge_maximises_the_mean_likelihood_less_its_penalty(tmp_path, model):
    cohort, ridge = Cohort.draw(model, 2), 0.1
    found, known = (
        column(cohort.fit(tmp_path, f"model.ridge={ridge}").fit, "estimate"),
        cohort.reference(),
    )
    matrix = known.model.exog
    penalty = ridge * len(matrix) * np.resize(matrix.var(axis=0), len(found)) * found
    if model == "least squares":
        gradient = matrix.T @ (known.model.endog - matrix @ found)
    else:
        gradient = known.model.score(found)
    assert abs(penalty).max() > 1
    assert_allclose(gradient, penalty, atol=1e-6)


@pytest.mark.parametrize("model", MODELS)
def test_rows_that_lack_a_value_are_left_out_by_default(tmp_path, model):
    cohort = Cohort.draw(model, 3)
    known = cohort.reference(rows=np.arange(300) >= 40)
    cohort.columns["age"][:25], cohort.columns["stage"][15:40] = np.nan, ""
    fit = cohort.fit(tmp_path).fit
    assert fit.rows == 260
    assert_equal_fits(fit, known.params, known.bse)


@pytest.mark.parametrize("model", MODELS[:3])
def test_under_the_other_rule_a_missing_value_has_a_term_and_the_model_predicts_it(tmp_path, model):
    cohort = Cohort.draw(model, 3)
    own, rule = cohort.columns, "data.missing_values=indicator"
    own["age"][:25], own["stage"][15:40], own["stage"][40:45] = np.nan, "", "IV"
    matrix = cohort.matrix(np.isin(own["stage"], ["", "IV"]))
    matrix = np.insert(np.nan_to_num(matrix, nan=60), 1, np.isnan(own["age"]), axis=1)
    (weights, fit), known = cohort.fit(tmp_path, rule), cohort.reference(matrix)
    assert [each.term for each in fit.coefficients[:7]] == [
        *("intercept", "age", "age=(missing)", "smoker"),
        *("stage=II", "stage=III", "stage=(missing)"),
    ]
    assert_equal_fits(fit, known.params, known.bse)
    study = cohort.study(rule)
    found = predict(study, weights, cohort.datasets(tmp_path, study)["north"].inputs)
    expected = known.predict().reshape(300, -1)[cohort.site == 0]
    assert_allclose(found[:, -expected.shape[1] :], expected, rtol=1e-6)


def test_a_cox_model_gives_the_true_survival_at_the_horizons(tmp_path):
    cohort = Cohort.draw("cox", 0, 12_000)
    rng, own = np.random.default_rng(0), cohort.columns
    risk = np.exp(0.03 * (own["age"] - 60) + 0.5 * own["smoker"])
    # Most events come early, as after a stroke: the cumulative hazard grows as the root of time.
    event, lost = (rng.exponential(size=12_000) / (0.1 * risk)) ** 2, rng.exponential(30, 12_000)
    own["days"], own["y"] = np.minimum(event, lost), (event < lost).astype(int)
    study = cohort.study()
    sites = cohort.datasets(tmp_path, study)
    found = predict(study, fit_directly(study, sites).model, sites["north"].inputs)
    true = np.exp(-0.1 * np.outer(risk[cohort.site == 0], np.sqrt([4, 10])))
    assert abs(found - true).mean() < 0.012


@pytest.mark.parametrize(
    ("events", "hazards"),
    [
        ([3, 3, 4, 2, 2, 2, 2, 2, 0], [10 / 3 * 3 + 2, 8]),
        ([10, 0, 0, 0, 0, 0, 0, 2, 9], [10 + 3 * 11 / 8, 4 * 11 / 8]),
        ([10, 0, 0, 0, 0, 0, 0, 2, 1], [4 * 13 / 9, 4 * 13 / 9]),
        ([10, 10, 10, 10, 10, 10, 10, 20, 1], [40, 50]),
    ],
)
def test_no_part_of_the_baseline_rests_on_few_events(events, hazards):
    family = family_of(Cohort.draw("cox", 0).study("data.horizons=[4, 8]").data)
    layer = family.outputs(np.zeros((1, 2)), np.array([events, events, [1 / 8] * 9], float))
    assert_allclose(np.exp(layer[:, 0]), hazards)


@pytest.mark.parametrize("start", [3, 400])
@pytest.mark.parametrize("model", ["logistic", "cox"])
def test_a_step_that_overshoots_is_halved_until_the_likelihood_rises(tmp_path, model, start):
    cohort = Cohort.draw(model, 0)
    cohort.features, cohort.site = (
        cohort.features[:1],
        np.where(np.arange(300) < 298, 0, [0] * 298 + [1, 2]),
    )
    study = cohort.study()
    data = cohort.datasets(tmp_path, study)["north"]
    design = Design(terms_of(study.data), np.array([Role.KEPT]), np.zeros(1), np.ones(1))
    zero = Position.start(family_of(study.data), design, is_clustered=False)
    now = Position(zero.family, design, zero.coefficients + start, zero.previous, False)
    rows = Rows(data.inputs, data.labels, data.patient_of_row)
    for _ in range(25):
        with np.errstate(all="ignore"):
            sums = guarded(now.sums(now.matrix(rows), rows))
        total = {"likelihoods": np.zeros(2)} | sums
        if (now := Surface(now, total, 0).next_position()).has_converged:
            break
    known = cohort.reference(cohort.matrix()[:, :1], cohort.site == 0)
    assert now.has_converged
    assert now.coefficients[0, -1] / 10 == pytest.approx(known.params[-1])


def test_a_rare_level_joins_the_reference_and_a_rare_reference_is_passed_over(tmp_path):
    cohort = Cohort.draw("logistic", 0)
    cohort.columns["stage"][:9], cohort.columns["stage"][9:12] = "0", "IV"
    cohort.features[2] = category("stage", "0", "I", "II", "III", "IV")
    fit, known = cohort.fit(tmp_path).fit, cohort.reference()
    assert (fit.dropped, fit.references) == (("stage=0", "stage=IV"), ("stage=I", "smoker=0"))
    assert_equal_fits(fit, known.params, known.bse)
