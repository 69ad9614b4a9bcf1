"""Games of numbers, held to a brute force in exact fractions."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose

from safe_tui.errors import InputError
from safe_tui.valuation import Game, assess, score, value
from tests.valuation import reference
from tests.valuation.games import number_game, random_game, values

SKILLS = [1, 1, 1, 0, -1]


def drawn_game(seed):
    """Its sizes, units, weights and owners all follow from the seed."""
    random = np.random.default_rng(seed)
    n, scale = int(random.integers(1, 7)), 10.0 ** random.integers(-20, 20)
    return number_game(
        seed,
        n,
        int(random.integers(1, 12)),
        scale=scale,
        centre=scale * random.choice([0, 3, 1000]),
        weights=random.integers(1, 5000, n) if seed % 2 else None,
        owners=random.integers(3, size=n) if seed % 5 == 2 else None,
    )


def assert_equals_brute_force(game):
    n = len(set(game.owners or game.sites))
    expected = np.array(reference.shapley(n, reference.squared_error_worth(game)), float)
    for engine in ("auto", "count", "enumerate"):
        result = value(game, engine=engine)
        assert (result.metric, result.exact) == ("squared-error", True)
        assert_allclose(values(result), expected, rtol=0, atol=1e-12 * abs(expected).max())


@pytest.mark.parametrize("seed", range(40))
def test_values_equal_brute_force_in_any_units(seed):
    assert_equals_brute_force(drawn_game(seed))


@pytest.mark.parametrize("weights", [None, [1, 20, 300, 4]])
@pytest.mark.parametrize("outlier", [1e6, -1e50])
def test_a_far_outlier_overflows_nothing_and_costs_other_coalitions_no_precision(weights, outlier):
    plain = number_game(0, 4, 25, weights=weights)
    predictions = plain.predictions.copy()
    predictions[2, 7] = outlier
    game = Game.of_numbers(predictions, plain.targets, weights=weights)
    assert_equals_brute_force(game)
    others = ["site-1", "site-2", "site-4"]
    assert score(game, others) == pytest.approx(score(plain, others), rel=1e-14)
    found = assess(game)
    assert found.equal_shares and np.isfinite([site.interval for site in found.sites]).all()


@pytest.mark.parametrize("per", ["site", "patient"])
@pytest.mark.parametrize(
    ("scale", "centre"), [(1e-15, 0), (1e15, 0), (0.5, 310), (1e-9, -1e-7), (1, 1e4)]
)
def test_shares_tiers_and_flags_do_not_depend_on_the_units(scale, centre, per):
    def assessed(**units):
        game = number_game(1, 5, 400, skill=SKILLS, patients=[90, 100, 300, 50, 60], **units)
        return assess(game, per=per)

    plain, moved = assessed(), assessed(scale=scale, centre=centre)
    assert not plain.equal_shares
    assert moved.score == pytest.approx(plain.score * scale**2, rel=1e-9, abs=0)
    for ours, theirs in zip(plain.sites, moved.sites, strict=True):
        assert theirs.share == pytest.approx(ours.share, abs=1e-6)
        assert theirs.share_interval == pytest.approx(ours.share_interval, abs=1e-5)
        assert [flag.kind for flag in theirs.flags] == [flag.kind for flag in ours.flags]
        assert per == "patient" or theirs.tier == ours.tier


def test_an_offset_that_would_swamp_the_shares_is_refused_with_its_remedy():
    game = number_game(2, 3, centre=1e9)
    assert_equals_brute_force(game)
    with pytest.raises(InputError, match="far from 0") as refusal:
        assess(game)
    assert "Subtract" in refusal.value.remedy


def test_the_baseline_is_the_mean_and_bad_heads_are_flagged():
    game = number_game(3, 5, 400, skill=SKILLS, centre=2, groups=["a", "b"] * 200)
    found = assess(game)
    assert found.baseline_score == pytest.approx(-game.targets.var())
    assert score(game, []) == pytest.approx(-np.mean(game.targets**2))
    kinds = [{flag.kind for flag in site.flags} for site in found.sites]
    assert kinds[:3] == [set()] * 3 and "weak-alone" in kinds[3] and "harmful" in kinds[4]
    assert found.by_class == () and found.warnings == ()
    half = Game.of_numbers(game.predictions[:, ::2], game.targets[::2])
    assert found.by_group[0].values == pytest.approx(values(value(half)))


def test_intervals_are_as_wide_as_values_and_shares_vary_over_test_sets():
    found = [assess(number_game(seed, 3, 300, skill=[0.7, 1, 1], centre=1)) for seed in range(60)]
    for figures, intervals in (
        ([values(each.valuation) for each in found], "interval"),
        ([[site.share for site in each.sites] for each in found], "share_interval"),
    ):
        widths = [[np.ptp(getattr(site, intervals)) for site in each.sites] for each in found]
        assert_allclose(np.mean(widths, axis=0) / 2 / 1.96, np.std(figures, axis=0), rtol=0.25)


def test_heads_that_know_nothing_get_equal_shares():
    assert all(assess(number_game(seed, 3, 80, skill=0)).equal_shares for seed in range(5))


def test_targets_that_are_all_alike_say_so():
    found = assess(Game.of_numbers(number_game(4, 3).predictions, np.full(30, 0.1)))
    assert found.equal_shares and any("one value only" in each for each in found.warnings)


@pytest.mark.parametrize("engine", ["stratified", "tmc"])
def test_samplers_come_near(engine):
    game = number_game(5, 7, 60)
    assert_allclose(values(value(game, engine=engine)), values(value(game)), atol=0.01)


def test_the_file_keeps_every_digit():
    game = number_game(6, 4, scale=1e-7, sites=list("abcd"), patients=[1, 2, 3, 4])
    again = Game.from_bytes(game.to_bytes())
    assert again.to_bytes() == game.to_bytes() and value(again) == value(game)
    assert again.first(2).sites == ("a", "b")
    assert np.array_equal(again.first(2).predictions, game.predictions[:2])


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"predictions": np.ones((2, 3))}, "no array named `targets`"),
        ({"predictions": np.ones((2, 3)), "labels": np.ones(3)}, "no array named `targets`"),
        ({"predictions": np.ones((2, 3, 1)), "targets": np.ones(3)}, "predictions have the shape"),
        ({"predictions": np.ones((2, 3)), "targets": np.ones(4)}, "targets have the shape"),
        ({"predictions": np.ones((2, 0)), "targets": np.ones(0)}, "number of rows"),
        ({"predictions": [[1, np.inf]], "targets": [1, 2]}, r"predictions\[0, 1\]"),
        ({"predictions": [[1, 1e60]], "targets": [1, 2]}, "beyond 1e"),
        ({"predictions": [[1, 2]], "targets": [np.nan, 2]}, r"targets\[0\]"),
        ({"predictions": [[1, 2]], "targets": ["a", "b"]}, "not an array of numbers"),
        ({"predictions": [[1, 2]], "targets": [1, 0], "times": [3, 4]}, "has `times`"),
    ],
)
def test_a_bad_file_is_refused(arrays, cause):
    np.savez(buffer := io.BytesIO(), **arrays)
    with pytest.raises(InputError, match=cause):
        Game.from_bytes(buffer.getvalue())


def test_a_file_of_classes_may_hold_other_arrays_named_predictions():
    game = random_game(0, 2)
    arrays = {"probabilities": game.probabilities, "labels": game.labels}
    np.savez(buffer := io.BytesIO(), **arrays, predictions=game.probabilities)
    assert value(Game.from_bytes(buffer.getvalue())) == value(game)


def test_a_metric_or_partners_that_do_not_suit_the_game_are_refused():
    with pytest.raises(InputError, match="this is a game of numbers"):
        value(number_game(0, 2), metric="brier")
    with pytest.raises(InputError, match="this is a game of classes"):
        value(random_game(0, 2), metric="squared-error")
    with pytest.raises(InputError, match="takes no partners"):
        value(number_game(0, 2), partners=5)
