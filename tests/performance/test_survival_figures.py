"""The measures of survival against slow references and statsmodels, and the floor of 10 events."""

from itertools import pairwise

import numpy as np
import pytest
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight

from safe_tui.outcomes.concordance import concordance
from safe_tui.outcomes.kaplan_meier import observed_risks
from safe_tui.outcomes.outcome import Sample
from safe_tui.outcomes.survival_evaluation import SurvivalEvaluation
from safe_tui.steps.measures import Measures

HORIZONS = np.array([2.0, 5.0, 10.0])
THREE = SurvivalEvaluation(tuple(HORIZONS))
ROUNDED = 6e-4


def drawn(rows, seed, rate=0.1, slope=1.0, times=lambda exact: exact, index=lambda exact: exact):
    """With the usual rate and slope, the predictions are true."""
    rng = np.random.default_rng(seed)
    log_hazard = index(rng.normal(size=rows))
    event_at = rng.exponential(1 / (rate * np.exp(slope * log_hazard)))
    lost_at = rng.exponential(20, rows)
    targets = np.column_stack([times(np.minimum(event_at, lost_at)), event_at <= lost_at])
    return Sample(np.exp(-0.1 * np.exp(log_hazard)[:, None] * HORIZONS), targets, np.arange(rows))


def with_events(by_interval, free, seed=0):
    """Nobody is lost before the last horizon."""
    times = np.repeat([1, 3, 7, 12, 15], [*by_interval, free])
    test = drawn(len(times), seed)
    return Sample(test.output, np.column_stack([times, times < 15]).astype(float), test.patients)


def thrice(test):
    return Sample(*(np.repeat(each, 3, axis=0) for each in vars(test).values()))


def pooled(*judges, change=lambda total: total):
    total = Measures.scale.total((THREE.totals(each, {}), 1) for each in judges)
    reported = [own for each in judges if (own := THREE.of_judge(each))]
    return THREE.pool(change(total), [], reported, sum(len(each.targets) for each in judges))


def all_pairs(test):
    """Which can be compared, and what the first of each wins."""
    (times, events), free = test.targets.T, test.output[:, -1]
    is_later = (times > times[:, None]) | ((times == times[:, None]) & (events == 0))
    compared = is_later & (events == 1)[:, None]
    return compared, compared * (np.sign(free - free[:, None]) + 1) / 2


def kaplan_meier(targets, horizon):
    curve = SurvfuncRight(*targets.T)
    last = np.searchsorted(curve.surv_times, horizon, "right") - 1
    return 1 - curve.surv_prob[last], curve.surv_prob_se[last]


def slope_by_cox(*sites):
    index = np.concatenate([np.log(-np.log(each.output[:, -1])) for each in sites])
    times, events = np.concatenate([each.targets for each in sites]).T
    strata = np.repeat(np.arange(len(sites)), [len(each.targets) for each in sites])
    return PHReg(times, index[:, None], events, strata=strata).fit().params[0]


@pytest.mark.parametrize("seed", range(30))
def test_the_c_index_and_its_variance_are_those_of_all_pairs_with_ties(seed):
    test = drawn(2 + 3 * seed, seed, times=np.floor, index=lambda exact: exact.round(seed % 3) / 2)
    (compared, won), found = all_pairs(test), concordance(test)
    if not compared.any():
        assert found is None
        return
    due, events = won.sum() / compared.sum(), test.targets[:, 1].sum()
    assert (found.c_index, found.pairs) == (pytest.approx(due), compared.sum())
    apart = (won - due * compared) / compared.sum()
    variance = np.square(apart.sum(axis=0) + apart.sum(axis=1)).sum()
    if events > 1:
        assert found.variance == pytest.approx(variance * events / (events - 1))
        assert concordance(thrice(test)).variance == pytest.approx(found.variance)


@pytest.mark.parametrize("seed", range(5))
def test_observed_risks_are_kaplan_meiers_with_greenwoods_variance_by_patient(seed):
    test = drawn(150, seed, times=np.floor)
    due = np.array([kaplan_meier(test.targets, each) for each in HORIZONS]).T
    for risks, variances in (observed_risks(each, HORIZONS) for each in (test, thrice(test))):
        np.testing.assert_allclose([risks, np.sqrt(variances)], due)


def test_each_interval_covers_the_truth_about_95_times_in_100():
    truth = concordance(drawn(100_000, seed=999)).c_index
    found = [THREE.of_test_set(drawn(80, seed), {}).overall for seed in range(200)]
    for name, due in (("c_index", truth), ("observed_to_expected", 1)):
        low, high = np.array([getattr(each, f"{name}_interval") for each in found]).T
        assert 0.91 <= np.mean((low <= due) & (due <= high)) <= 0.99, name


def test_a_test_set_has_the_calibration_of_statsmodels():
    test = drawn(400, seed=1, rate=0.03, slope=0.7)
    found, (times, events) = THREE.of_test_set(test, {}), test.targets.T
    expected = (-np.log(test.output[:, -1]) * np.minimum(times / 10, 1)).sum()
    ratio = events[times <= 10].sum() / expected
    assert found.overall.observed_to_expected == pytest.approx(ratio, abs=ROUNDED)
    assert found.overall.calibration_slope == pytest.approx(slope_by_cox(test), abs=0.011)
    assert [each.horizon for each in found.horizons] == [2, 5, 10]
    for point, free in zip(found.horizons, test.output.mean(axis=0), strict=True):
        due = 1 - free, kaplan_meier(test.targets, point.horizon)[0]
        assert (point.predicted, point.observed) == pytest.approx(due, abs=ROUNDED)
    bands = [each for each in found.calibration if each.horizon == 10]
    assert 1 < len(bands) < 5, "some are merged"
    by_risk = test.targets[np.argsort(-test.output[:, -1])]
    parts = np.split(by_risk, np.cumsum([each.rows for each in bands])[:-1])
    due = [kaplan_meier(each, 10)[0] for each in parts]
    assert [each.observed for each in bands] == pytest.approx(due, abs=ROUNDED)


def test_the_judges_sum_compares_patients_within_a_site():
    sites = drawn(400, 2, rate=0.03, slope=0.6), drawn(200, 3, rate=0.2, slope=0.6)
    found, rows = pooled(*sites).performance, np.array([400, 200])
    compared, won = np.array([[each.sum() for each in all_pairs(site)] for site in sites]).T / rows
    assert found.overall.c_index == pytest.approx(won.sum() / compared.sum(), abs=ROUNDED)
    assert found.overall.calibration_slope == pytest.approx(slope_by_cox(*sites), abs=0.011)
    due = np.average([kaplan_meier(each.targets, 5)[0] for each in sites], weights=rows)
    assert found.horizons[1].observed == pytest.approx(due, abs=1e-3)
    rough = THREE.of_reports([THREE.of_judge(each) for each in sites]).overall
    assert rough.c_index == pytest.approx(found.overall.c_index, abs=0.01)


def test_a_judge_with_short_follow_up_does_not_make_true_predictions_look_high():
    young = drawn(3000, seed=4)
    is_cut = young.targets[:, :1] > 3
    young = Sample(young.output, np.where(is_cut, [3, 0], young.targets), young.patients)
    last = pooled(drawn(3000, seed=5), young).performance.horizons[-1]
    assert last.horizon == 10 and last.observed == pytest.approx(last.predicted, abs=0.02)


def test_what_a_judge_sends_does_not_show_small_moves_of_its_event_times():
    test = with_events([12, 12, 12, 0], free=60)
    later = test.targets.copy()
    later[12:24, 0] += 0.001
    sent = THREE.totals(Sample(test.output, later, test.patients), {})
    assert all(np.array_equal(each, sent[name]) for name, each in THREE.totals(test, {}).items())


@pytest.mark.parametrize(
    ("events", "free", "is_shown"), [(0, 50, True), (9, 50, False), (10, 50, True), (50, 3, False)]
)
def test_1_to_9_patients_with_the_event_or_without_get_no_figures(events, free, is_shown):
    test = thrice(with_events([events, 0, 0, 0], free))
    found = THREE.of_judge(test), THREE.of_test_set(test, {}), pooled(test).performance
    assert [each is not None for each in found] == [is_shown] * 3


def test_a_sum_is_withheld_if_the_reports_would_leave_a_few_events_by_subtraction():
    large, small = with_events([30, 0, 0, 0], 100), with_events([6, 0, 0, 0], 30)
    assert pooled(large, small).withheld == "few-patients"
    assert pooled(large, small, small).performance.overall.events == 42


@pytest.mark.parametrize(
    ("by_interval", "shown"),
    [
        ([10, 10, 10, 0], [2, 5, 10]),
        ([9, 10, 10, 10], [5, 10]),
        ([20, 20, 3, 0], [2, 10]),
        ([20, 0, 20, 4], [2, 5]),
        ([2, 2, 2, 20], []),
    ],
)
def test_no_two_horizons_nor_the_total_give_a_few_events(by_interval, shown):
    found = THREE.of_test_set(with_events(by_interval, free=50), {})
    assert [each.horizon for each in found.horizons] == shown
    assert bool(list(THREE.notes([], found))) == (len(shown) < 3)
    assert (found.overall.observed_to_expected is None) == (sum(by_interval[:3]) < 10)


@pytest.mark.parametrize("seed", range(12))
def test_no_band_gives_a_few_events_alone_or_between_horizons(seed):
    rng = np.random.default_rng(seed)
    judges = [with_events([*rng.integers(5, 50, 3), 0], 60, seed + 99 * at) for at in range(2)]
    curve = pooled(*judges).performance.calibration
    horizons = sorted({each.horizon for each in curve})
    events = [[round(p.rows * p.observed) for p in curve if p.horizon == at] for at in horizons]
    assert min(events[0]) >= 10
    for early, late in pairwise(np.array(events)):
        assert not any(0 < count < 10 for count in late - early)


@pytest.mark.parametrize("size", [-(2.0**38), 2.0**38, 0.5, 1])
def test_no_false_part_of_a_sum_makes_pooling_fail(size):
    judges = drawn(200, 6), drawn(100, 7)
    for name in THREE.layout(0):
        found = pooled(*judges, change=lambda total, n=name: total | {n: total[n] + size})
        assert found.withheld or THREE.fits(found.performance)
    assert pooled(*judges, change=lambda t: t | {"rows": t["rows"] + size}).withheld


@pytest.mark.parametrize("free", [0.0, 0.5, 1.0])
def test_a_model_that_says_one_thing_has_the_c_index_of_chance(free):
    test = drawn(100, seed=8)
    found = pooled(Sample(np.full((100, 3), free), test.targets, test.patients)).performance
    assert (found.overall.c_index, found.overall.calibration_slope) == (0.5, None)


def test_the_gain_from_joining_is_a_difference_of_c_indices():
    good = drawn(300, seed=9)
    poor = Sample(drawn(300, seed=10).output, good.targets, good.patients)
    found = THREE.compare(good, poor)
    assert found.gain == pytest.approx(concordance(good).c_index - concordance(poor).c_index)
    assert 0 < found.interval[0] < found.gain < found.interval[1]
    few = with_events([9, 0, 0, 0], 50)
    assert THREE.compare(few, few) is None
