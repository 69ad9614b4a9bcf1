"""No money by noise, taking part, and the shares' intervals."""

import numpy as np
import pytest

from safe_tui.valuation import Game, InputError, assess
from safe_tui.valuation.metrics import metrics_for
from safe_tui.valuation.payment import require_payable
from safe_tui.valuation.resampling import ensemble_gain
from safe_tui.valuation.solving import prepare
from tests.valuation.games import random_game


def shares(found):
    return np.array([site.share for site in found.sites])


def shuffled(seed, **rest):
    game = random_game(seed, 4, 200, **rest)
    return Game(game.probabilities, np.random.default_rng([1, seed]).permutation(game.labels))


@pytest.mark.parametrize(
    ("metric", "baseline"),
    [*((name, "prevalence") for name in metrics_for("class")), ("accuracy", "empty")],
)
def test_with_shuffled_labels_shares_are_equal_in_nine_runs_of_ten(metric, baseline):
    runs = [assess(shuffled(seed), metric=metric, baseline=baseline) for seed in range(20)]
    equal = [found for found in runs if found.equal_shares]
    assert len(equal) >= 18
    for found in equal:
        assert set(shares(found)) == {0.25} and found.sites[0].share_interval is None
        assert found.why_equal and "the shares are equal" in found.warnings[-1]


@pytest.mark.parametrize("metric", metrics_for("class"))
def test_a_real_gain_is_divided_and_each_share_lies_in_its_interval(metric):
    found = assess(random_game(0, 4, 400, skill=1.5), metric=metric)
    assert not found.equal_shares and found.gain_interval[0] > 0
    for site in found.sites:
        assert 0 <= site.share_interval[0] < site.share < site.share_interval[1] <= 1


def test_copies_of_a_patients_row_are_no_further_evidence_of_a_gain():
    game = random_game(3, 3, 30, skill=0.3)
    copies = np.tile(game.probabilities, (1, 40, 1)), np.tile(game.labels, 40)
    by_patient = Game(*copies, patient_of_row=np.tile(np.arange(30), 40))
    assert assess(by_patient, metric="auroc").why_equal == "within-noise"
    assert not assess(Game(*copies), metric="auroc").equal_shares


def test_under_ten_test_patients_no_gain_can_be_told():
    assert assess(random_game(0, 3, 9, skill=9)).why_equal == "within-noise"


@pytest.mark.parametrize(("metric", "per"), [("accuracy", "site"), ("auroc", "patient")])
def test_a_shares_interval_holds_its_value_on_all_patients_about_95_times_in_100(metric, per):
    sizes, held = [100, 200, 400], []
    whole = random_game(0, 3, 30 * 500, patients=sizes)
    due = shares(assess(whole, metric=metric, per=per))
    for rows in np.split(np.arange(30 * 500), 30):
        game = Game(whole.probabilities[:, rows], whole.labels[rows], patients=sizes)
        ends = np.array([s.share_interval for s in assess(game, metric=metric, per=per).sites])
        held += [*((ends[:, 0] <= due) & (due <= ends[:, 1]))]
        assert np.ptp(ends, axis=1).max() < 0.4
    assert np.mean(held) >= 0.87


def test_a_gain_is_scaled_by_the_part_taken_and_the_value_is_not():
    game = random_game(0, 3, 400, patients=[10, 20, 30])
    plain, parts = assess(game), [1, 0.5, 0]
    found = assess(game, took_part=dict(zip(game.sites, parts, strict=True)))
    assert found.valuation == plain.valuation
    assert [site.took_part for site in found.sites] == parts
    assert shares(found) == pytest.approx(shares(plain) * parts / (shares(plain) @ parts))
    assert (found.sites[2].share_interval, found.sites[2].per_patient.share) == ((0, 0), 0)
    with pytest.raises(InputError, match="site-3"):
        assess(game, took_part={"site-1": 1, "site-2": 1, "site-3": 1.5})


def test_where_only_absent_sites_have_a_gain_those_that_came_share_equally():
    good = random_game(0, 1, 400, skill=4)
    bad = 0.5 + (0.5 - good.probabilities) / 10
    game = Game(np.concatenate([good.probabilities, bad, bad]), good.labels)
    found = assess(game, took_part={"site-1": 0, "site-2": 1, "site-3": 0.5})
    assert (found.why_equal, shares(found).tolist()) == ("no-part", [0, 0.5, 0.5])


def test_format_1_has_no_later_key_and_pays_by_any_gain():
    game = random_game(3, 3, 30, skill=0.3)
    found = assess(game, metric="auroc", format=1)
    assert not found.equal_shares and not any(found.newer_than(1))
    assert "sites.per_site" in set(assess(game, metric="auroc").newer_than(1))


def test_payment_stops_at_each_doubt_until_it_is_allowed_by_name():
    found, collapses = assess(shuffled(0)), ["The test score collapsed in round 3."]
    with pytest.raises(InputError, match="add --allow collapsed-round --allow no-gain"):
        require_payable(found, (), collapses)
    with pytest.raises(InputError, match="add --allow collapsed-round"):
        require_payable(found, {"no-gain"}, collapses)
    require_payable(found, {"no-gain", "collapsed-round"}, collapses)


def ranked_by_noise(seed, cases):
    """Heads that agree with each other, and know nothing."""
    random = np.random.default_rng(seed)
    risks = 1 / (1 + np.exp(random.normal(size=200) + random.normal(size=(2, 200)) / 2))
    return Game(np.stack([1 - risks, risks], axis=2), np.arange(200) < cases)


@pytest.mark.parametrize(("cases", "most"), [(1, 0), (2, 2)])
def test_the_luck_of_a_case_or_two_does_not_pass_for_a_gain(cases, most):
    scorers = (prepare(ranked_by_noise(seed, cases), "auroc") for seed in range(60))
    assert sum(ensemble_gain(each, "prevalence", 0).is_sure for each in scorers) <= most


def test_a_few_cases_that_are_all_ranked_high_are_a_gain():
    game = random_game(0, 3, 200, skill=3)
    rows = np.r_[np.flatnonzero(game.labels)[:4], np.flatnonzero(game.labels == 0)]
    few = Game(game.probabilities[:, rows], game.labels[rows])
    assert not assess(few, metric="auroc").equal_shares


def test_the_gains_interval_covers_the_luck_of_the_partners():
    scorers = (prepare(ranked_by_noise(seed, 100), "auroc", 1) for seed in range(10))
    margins = [ensemble_gain(each, "prevalence", 0).margin for each in scorers]
    assert np.mean(margins) == pytest.approx(1.98 * 0.5 / 100**0.5, rel=0.07)  # 100 fair coins


def test_intervals_per_patient_cover_the_luck_of_the_partners():
    game = random_game(0, 3, 400, patients=[5, 5, 5])  # so both rules give the same values
    per_site, per_patient = (
        [np.ptp(site.interval) for site in assess(game, metric="auroc", partners=1, per=per).sites]
        for per in ("site", "patient")
    )
    assert sum(per_patient) == pytest.approx(sum(per_site), rel=0.2)  # 30% less on all pairs
