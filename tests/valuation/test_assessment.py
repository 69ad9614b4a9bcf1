from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

from safe_tui.errors import InputError
from safe_tui.valuation import Assessment, Game, assess, score, value
from safe_tui.valuation.metrics import metrics_for
from safe_tui.valuation.results import differences, split_budget
from tests.valuation.games import random_game, values

BY_ROW = ["accuracy", "balanced-accuracy", "brier"]


def on_rows(game, rows):
    return Game(game.probabilities[:, rows], game.labels[rows], weights=game.weights)


@pytest.mark.parametrize("metric", metrics_for("class"))
@pytest.mark.parametrize(
    "game",
    [
        random_game(0, 4, 60, 3),
        random_game(1, 1, 60),
        random_game(2, 2, 1),
        Game(random_game(3, 3, 40, 3).probabilities, [0, 2] * 20),
        Game(np.full((3, 30, 2), 0.5), [1] * 30),
        random_game(4, 3, 50, weights=[1, 5, 2], owners=["a", "b", "a"]),
    ],
    ids=repr,
)
def test_any_game_gets_an_assessment_that_adds_up_and_survives_json(game, metric):
    result = assess(game, metric=metric)
    names = [site.name for site in result.sites]
    assert result.valuation == value(game, metric=metric)
    assert Assessment.model_validate_json(result.model_dump_json()) == result
    assert sum(site.share for site in result.sites) == pytest.approx(1)
    assert sum(s.gain for s in result.sites) == pytest.approx(result.score - result.baseline_score)
    for site in result.sites:
        without = score(game, set(names) - {site.name}, metric=metric)
        assert site.alone == pytest.approx(score(game, [site.name], metric=metric))
        assert site.leave_one_out == pytest.approx(score(game, metric=metric) - without)


@pytest.mark.parametrize("metric", metrics_for("class"))
def test_the_baseline_is_the_score_of_a_head_that_knows_only_the_class_shares(metric):
    game = random_game(5, 3, 50, 3)
    prior = np.broadcast_to(np.bincount(game.labels) / 50, (1, 50, 3))
    expected = score(Game(prior, game.labels), metric=metric)
    assert assess(game, metric=metric).baseline_score == pytest.approx(expected, abs=1e-6)
    paper = assess(game, metric=metric, baseline="empty")
    assert [site.gain for site in paper.sites] == values(paper.valuation).tolist()


@pytest.mark.parametrize(
    ("metric", "weights"), [*((metric, None) for metric in BY_ROW), ("brier", [1, 4, 2])]
)
def test_intervals_match_a_bootstrap_over_rows(metric, weights):
    whole = random_game(6, 3, 400, weights=weights)
    game = on_rows(whole, np.flatnonzero((whole.labels == 0) | (np.arange(400) < 100)))
    strata = game.labels if metric == "balanced-accuracy" else np.zeros_like(game.labels)
    pools, random = [np.flatnonzero(strata == s) for s in set(strata)], np.random.default_rng(0)
    draws = [np.concatenate([random.choice(p, len(p)) for p in pools]) for _ in range(250)]
    spread = np.std([values(value(on_rows(game, rows), metric=metric)) for rows in draws], axis=0)
    widths = [site.interval[1] - site.interval[0] for site in assess(game, metric=metric).sites]
    assert_allclose(widths, 2 * 1.96 * spread, rtol=0.15)


@pytest.mark.parametrize("metric", BY_ROW)
def test_the_evidence_is_the_same_whichever_engine_gave_the_values(metric):
    game = random_game(7, 6, 80, 3, groups=["a", "b"] * 40)
    counted = assess(game, metric=metric, engine="count")
    assert differences(counted, assess(game, metric=metric)) == []
    enumerated = assess(game, metric=metric, engine="enumerate")
    assert_allclose([s.interval for s in enumerated.sites], [s.interval for s in counted.sites])


def test_sites_that_cannot_be_told_apart_share_a_tier():
    game = random_game(8, 2, 400, skill=2)
    good, poor = game.probabilities[0], game.probabilities[1, :, ::-1]
    nearly = np.concatenate([poor[:2], good[2:]])
    result = assess(Game([poor, good, nearly, good], game.labels))
    assert [site.tier for site in result.sites] == [2, 1, 1, 1]
    assert [site.ranks for site in result.sites] == [(4, 4), (1, 3), (1, 3), (1, 3)]


@pytest.mark.parametrize("metric", ["accuracy", "brier"])
def test_the_value_on_a_class_or_group_is_the_value_of_the_game_on_its_rows(metric):
    game = random_game(9, 4, 90, groups=["old"] * 30 + ["young"] * 60)
    result = assess(game, metric=metric, classes=["well", "ill"])
    rows = {"well": game.labels == 0, "ill": game.labels == 1}
    rows |= {name: np.array(game.groups) == name for name in ("old", "young")}
    assert [part.name for part in (*result.by_class, *result.by_group)] == list(rows)
    for part in (*result.by_class, *result.by_group):
        assert_allclose(part.values, values(value(on_rows(game, rows[part.name]), metric=metric)))


@pytest.mark.parametrize(
    ("sizes", "shown"),
    [
        (
            {"common": 50, "usual": 30, "rare": 10, "scarce": 10},
            {"common": 50, "usual": 30, None: 20},
        ),
        ({"common": 50, "usual": 30, "rare": 1}, {"common": 50, None: 31}),
        ({"common": 50, "rare": 1}, {}),
        ({f"rare{patient}": 1 for patient in range(40)}, {}),
    ],
)
def test_no_small_group_can_be_read_or_subtracted_out(sizes, shown):
    groups = [name for name, size in sizes.items() for _ in range(size)]
    result = assess(random_game(10, 3, len(groups), groups=groups))
    assert {part.name: part.rows for part in result.by_group} == shown
    assert "rare" not in result.model_dump_json()


def test_a_head_that_says_nothing_earns_a_raw_value_but_no_share():
    game = random_game(11, 3, 300, skill=2)
    heads = [*game.probabilities, np.full((300, 2), 0.5)]
    result = assess(Game(heads, game.labels))
    assert result.valuation.sites[3].value > 0.1
    assert result.sites[3].share == 0


def test_with_no_gain_over_the_baseline_the_shares_are_equal():
    result = assess(random_game(12, 4, 100, skill=-2))
    assert result.equal_shares
    assert result.split("100.02") == [Decimal(s) for s in ("25.01", "25.01", "25.00", "25.00")]
    assert any("does not beat" in warning for warning in result.warnings)


def test_a_budget_is_split_to_the_cent():
    random = np.random.default_rng(0)
    for _ in range(200):
        parts = random.dirichlet(np.ones(7)) * (random.random(7) < 0.8) + np.eye(7)[0] / 9
        budget = Decimal(int(random.integers(10 ** random.integers(1, 17)))) / 100
        amounts = split_budget(budget, parts)
        assert sum(amounts) == budget
        for amount, part in zip(amounts, parts, strict=True):
            due = Fraction(budget) * Fraction(part) / sum(map(Fraction, parts))
            assert abs(Fraction(amount) - due) < Fraction(1, 100)


@pytest.mark.parametrize("budget", ["-1", "1.005", "1,000", "nan", "inf", "1e999999", "1e-999", ""])
def test_a_budget_that_is_no_sum_of_money_is_refused(budget):
    with pytest.raises(InputError, match="sum of money"):
        split_budget(budget, [1.0])


def test_rare_classes_and_an_ensemble_of_one_answer_are_warned_of():
    game = Game(np.broadcast_to([0.9, 0.1], (2, 50, 2)), [0] * 45 + [1] * 5)
    text = " ".join(assess(game, classes=["well", "ill"]).warnings)
    assert "classes: ill." in text
    assert "predicts one class" in text
    assert assess(random_game(13, 2, 100)).warnings == ()


def with_first_site(valuation, **changes):
    first, *others = valuation.sites
    return valuation.model_copy(update={"sites": (first.model_copy(update=changes), *others)})


def test_rational_values_are_compared_to_the_last_digit_and_float_sums_to_1e_9():
    game = random_game(14, 3, 40)
    rational, rounded = value(game), value(game, metric="f1")
    nudged = with_first_site(rational, value=np.nextafter(rational.sites[0].value, 1).item())
    assert differences(nudged, rational)[0].startswith("sites[site-1].value is")
    assert differences(with_first_site(rational, fraction=None), rational)
    for nudge, faults in ((1e-10, 0), (1e-8, 1)):
        nudged = with_first_site(rounded, value=rounded.sites[0].value + nudge)
        assert len(differences(nudged, rounded)) == faults


def test_a_changed_rule_share_or_roster_is_a_difference():
    game = random_game(15, 3, 40)
    honest = assess(game)
    assert differences(with_first_site(honest, share=0.9), honest)
    assert differences(assess(game, baseline="empty"), honest)
    assert differences(assess(game.first(2)), honest)
    assert differences(value(game, engine="stratified"), honest.valuation)
