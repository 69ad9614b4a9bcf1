"""The measures of a number against statsmodels, in any units, and what they keep back."""

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn import metrics

from safe_tui.outcomes.number_evaluation import NumberEvaluation
from safe_tui.outcomes.outcome import Sample
from safe_tui.outcomes.outliers import drawn_in
from safe_tui.steps.measures import Measures

PLAIN = NumberEvaluation("days", centre=0, scale=1)


def drawn(patients, seed, shift=0.0, slope=0.8, rows_each=1):
    rng = np.random.default_rng(seed)
    whose = np.repeat(np.arange(patients), rng.integers(1, rows_each + 1, patients))
    predicted = rng.normal(size=patients)[whose] + rng.normal(0, 0.3, len(whose))
    noise = rng.normal(0, 0.8, patients)[whose] + rng.normal(0, 0.3, len(whose))
    return Sample(predicted[:, None], shift + slope * predicted + noise, whose)


def in_units(sample, centre, scale):
    return Sample(centre + scale * sample.output, centre + scale * sample.targets, sample.patients)


def with_label(sample, at, label):
    labels = sample.targets.copy()
    labels[at] = label
    return Sample(sample.output, labels, sample.patients)


def pooled(*judges, by=PLAIN, change=lambda total: total):
    total = Measures.scale.total((by.totals(each, {}), 1) for each in judges)
    reported = [own for each in judges if (own := by.of_judge(each))]
    return by.pool(change(total), [], reported, sum(len(each.targets) for each in judges))


def together(*sites):
    parts = [(each.output[:, 0], each.targets) for each in sites]
    return map(np.concatenate, zip(*parts, strict=True))


def by_patient(values, columns, patients):
    fit = sm.OLS(values, columns).fit(cov_type="cluster", cov_kwds={"groups": patients}, use_t=True)
    return fit.params[0], *fit.conf_int()[0]


@pytest.mark.parametrize("seed", range(4))
def test_the_figures_and_intervals_are_those_of_statsmodels_by_patient(seed):
    test = drawn(200, seed, shift=0.3, rows_each=seed + 1)
    (predicted, truth), ones = together(test), np.ones(len(test.targets))
    found = PLAIN.of_test_set(test, {}).overall
    due = {
        "rmse": metrics.root_mean_squared_error(truth, predicted),
        "mae": metrics.mean_absolute_error(truth, predicted),
        "r2": metrics.r2_score(truth, predicted),
        "mean": truth.mean(),
        "deviation": truth.std(),
    }
    assert {name: getattr(found, name) for name in due} == pytest.approx(due, abs=6e-4)
    error = by_patient(predicted - truth, ones, test.patients)
    assert (found.mean_error, *found.mean_error_interval) == pytest.approx(error, abs=1.1e-3)
    slope = by_patient(truth, np.column_stack([predicted, ones]), test.patients)
    ends = found.calibration_slope_interval
    assert (found.calibration_slope, *ends) == pytest.approx(slope, abs=0.011)


def test_each_interval_over_unlike_judges_covers_the_truth_about_95_times_in_100():
    def sites(patients, seed):
        shifts = enumerate((-1, 0, 1))
        return [drawn(patients, 3 * seed + at, shift, rows_each=3) for at, shift in shifts]

    truth = pooled(*sites(40_000, 999)).performance.overall
    found = [pooled(*sites(50, seed)).performance.overall for seed in range(150)]
    for name in ("rmse", "mae", "r2", "mean_error", "calibration_slope"):
        low, high = np.array([getattr(each, f"{name}_interval") for each in found]).T
        covered = (low <= getattr(truth, name)) & (getattr(truth, name) <= high)
        assert 0.9 <= covered.mean() <= 0.995, name


@pytest.mark.parametrize(
    ("centre", "scale", "studys_scale"),
    [(0, 1, 1), (3e-9, 1e-9, 1e-9), (5e12, 1e11, 1e11), (7.4, 1e-3, 1e3), (1e4, 1e2, 5e-2)],
)
def test_the_judges_sum_keeps_its_precision_in_any_units_even_if_misjudged(
    centre, scale, studys_scale
):
    sites = [in_units(drawn(n, n, shift=n / 400), centre, scale) for n in (400, 90, 12)]
    predicted, truth = together(*sites)
    found = pooled(*sites, by=NumberEvaluation("y", 0, studys_scale)).performance
    whole = found.overall
    assert whole.rmse == pytest.approx(np.sqrt(np.mean((predicted - truth) ** 2)), rel=1.2e-3)
    assert whole.r2 == pytest.approx(metrics.r2_score(truth, predicted), abs=1e-3)
    assert whole.mean == pytest.approx(truth.mean(), abs=2e-3 * scale, rel=0)
    intercepts = np.repeat(np.eye(3), [400, 90, 12], axis=0)
    columns = np.column_stack([(predicted - centre) / scale, intercepts])
    slope = sm.OLS((truth - centre) / scale, columns).fit().params[0]
    assert whole.calibration_slope == pytest.approx(slope, abs=0.006)
    observed = sum(each.rows * each.observed for each in found.calibration) / len(truth)
    assert observed == pytest.approx(truth.mean(), abs=3e-3 * scale, rel=0)


def test_the_curve_has_the_means_of_each_fifth():
    test = drawn(500, seed=1)
    fifths = np.argsort(test.output[:, 0]).reshape(5, -1)
    curve = PLAIN.of_test_set(test, {}).calibration
    assert [p.observed for p in curve] == pytest.approx(test.targets[fifths].mean(1), abs=6e-4)
    assert [p.predicted for p in curve] == pytest.approx(test.output[fifths, 0].mean(1), abs=6e-4)


def test_a_judges_figures_are_coarse_but_within_a_part_of_their_standard_error():
    test = drawn(40, seed=2)
    own, exact = PLAIN.of_judge(test), PLAIN.of_test_set(test, {}).overall
    assert own.rmse * 50 == pytest.approx(round(own.rmse * 50))
    assert own.rmse == pytest.approx(exact.rmse, abs=exact.rmse / np.sqrt(80) / 4)
    nudged = (PLAIN.of_judge(with_label(test, at, test.targets[at] + 0.01)) for at in range(40))
    assert sum(each == own for each in nudged) >= 30


@pytest.mark.parametrize("outliers", [1, 3])
def test_nothing_that_leaves_a_judge_depends_on_how_far_out_its_outliers_lie(outliers):
    one, other = (with_label(drawn(30, seed=3), slice(outliers), far) for far in (40, 4000))
    assert PLAIN.of_judge(one) == PLAIN.of_judge(other)
    for name, sent in PLAIN.totals(one, {}).items():
        np.testing.assert_array_equal(sent, PLAIN.totals(other, {})[name])
    whole = pooled(one, drawn(50, seed=4)).performance.overall
    assert whole.has_outliers and "true errors may be larger" in next(PLAIN.notes([whole], None))


def test_labels_that_are_only_skewed_are_seldom_drawn_in():
    rng, patients = np.random.default_rng(5), np.arange(50)
    samples = rng.lognormal(0, 0.7, (400, 50))
    assert np.mean([(drawn_in(each, patients) != each).any() for each in samples]) < 0.05


def test_a_label_that_is_one_value_for_all_but_a_few_does_not_count_them():
    test = with_label(with_label(drawn(60, seed=6), slice(None), 0), slice(4), 1)
    own = PLAIN.of_judge(test)
    assert (own.mean, own.deviation, own.r2) == (0, 0, None)


def test_the_floor_counts_patients_and_not_rows():
    test = drawn(9, seed=7, rows_each=9)
    assert PLAIN.of_judge(test) is PLAIN.of_test_set(test, {}) is PLAIN.compare(test, test) is None
    assert pooled(drawn(50, seed=8), test).withheld == "few-patients"


def test_no_subgroup_is_small_or_one_patients_or_leaves_such_a_rest():
    test, names = drawn(300, seed=9), np.repeat(["a", "b", "c"], [200, 85, 15])
    groups = {name: names == name for name in "abc"}

    def shown(test, groups):
        return "".join(each.name for each in PLAIN.of_test_set(test, groups).subgroups)

    assert shown(test, groups) == "abc"
    assert shown(with_label(test, -1, 15), groups) == "a"
    assert shown(test, {"a": groups["a"], "b": ~groups["a"] & (np.arange(300) < 295)}) == "a"


@pytest.mark.parametrize("size", [-(2.0**38), 2.0**38, 0.5, 1])
def test_no_false_part_of_a_sum_makes_pooling_fail_or_moves_the_baseline(size):
    judges = drawn(200, 10), drawn(100, 11)
    honest = pooled(*judges).performance.overall
    for name in PLAIN.layout(0):
        found = pooled(*judges, change=lambda total, n=name: total | {n: total[n] + size})
        if not found.withheld:
            whole = found.performance.overall
            assert (whole.rmse, whole.mean, whole.deviation) == pytest.approx(
                (honest.rmse, honest.mean, honest.deviation), abs=0.1
            )


def test_the_reports_alone_give_nearly_what_the_sum_does():
    judges = drawn(200, 12, shift=1), drawn(100, 13)
    whole = pooled(*judges).performance.overall
    rough = PLAIN.of_reports([PLAIN.of_judge(each) for each in judges]).overall
    for name in ("rmse", "rmse_interval", "mae", "r2", "mean", "deviation", "mean_error"):
        assert getattr(rough, name) == pytest.approx(getattr(whole, name), abs=0.03)


@pytest.mark.parametrize("predicted", [0.0, 1e300])
def test_a_model_that_says_one_thing_has_figures_but_no_slope(predicted):
    test = drawn(50, seed=14)
    found = pooled(Sample(np.full((50, 1), predicted), test.targets, test.patients)).performance
    assert found.overall.calibration_slope is None and found.overall.r2 <= 0


def test_the_gain_from_joining_is_a_difference_of_rmse_in_the_labels_units():
    good = in_units(drawn(300, seed=15), 100, 50)
    poor = Sample(good.output + 40, good.targets, good.patients)
    rmses = [metrics.root_mean_squared_error(good.targets, each.output) for each in (poor, good)]
    found = NumberEvaluation("y", 100, 50).compare(good, poor)
    assert found.gain == pytest.approx(rmses[0] - rmses[1])
    assert 0 < found.interval[0] < found.gain < found.interval[1]
