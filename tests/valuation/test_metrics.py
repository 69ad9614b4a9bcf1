from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

from safe_tui.valuation import Game, score, value
from safe_tui.valuation.metrics import METRICS, metrics_for
from safe_tui.valuation.solving import prepare
from tests.valuation import reference
from tests.valuation.games import fractions, random_game, values

# scikit-learn warns of absent classes, and of sums that quantising moved off 1.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def exact_engines(metric):
    return [engine for engine in ("auto", "count", "enumerate") if METRICS[metric].reach(engine)]


def relabelled(game, labels):
    return Game(game.probabilities, labels)


GAMES = {
    "two classes": random_game(1, 5, 20),
    "two classes with ties": random_game(2, 4, 20, ties=True),
    "four classes with ties": random_game(3, 4, 30, 4, ties=True),
    "weights": random_game(4, 4, 20, 3, weights=[10, 250, 4000, 31]),
    "one site": random_game(5, 1, 9, 3),
    "two sites": random_game(6, 2, 9),
    "an absent class": relabelled(random_game(7, 3, 10, 3), [0, 2] * 5),
    "one class only": relabelled(random_game(8, 3, 6), [1] * 6),
    "one row": random_game(9, 3, 1, 3),
    "many classes": random_game(10, 2, 12, 26),
}


@pytest.mark.parametrize("name", GAMES)
@pytest.mark.parametrize("metric", metrics_for("class"))
def test_values_equal_brute_force_over_scikit_learns_metric(metric, name):
    game = GAMES[name]
    worth, n = cache(reference.sklearn_worth(game, metric)), len(game.sites)
    expected = reference.shapley(n, worth)
    for engine in exact_engines(metric):
        result = value(game, metric=metric, engine=engine)
        assert_allclose(values(result), expected, rtol=0, atol=1e-12, err_msg=engine)
        assert result.total == pytest.approx(worth(tuple(range(n))) - worth(()), abs=1e-12)
        assert result.exact
    assert score(game, game.sites[-1:], metric=metric) == pytest.approx(worth((n - 1,)), abs=1e-12)
    assert score(game, [], metric=metric) == pytest.approx(worth(()), abs=1e-12)


@pytest.mark.parametrize("metric", ["balanced-accuracy", "auroc"])
@pytest.mark.parametrize("ties", [False, True])
def test_rational_metrics_give_the_same_fractions_by_both_engines(metric, ties):
    game = random_game(11, 17, 14, 3, ties=ties)
    counted = value(game, metric=metric, engine="count")
    assert fractions(counted) == fractions(value(game, metric=metric, engine="enumerate"))


@pytest.mark.parametrize("metric", ["f1", "log-loss"])
def test_a_kernel_gives_the_scores_of_plain_numpy_in_every_part_of_a_large_game(metric):
    game = random_game(12, 30, 50, 4, ties=True, weights=np.geomspace(1, 1e5, 30))
    scorer = prepare(game, metric)
    for prefix in (1 << 10, 0x2AAAA800, 2**30 - 2**10):
        members = (np.arange(prefix, prefix + 2**10)[:, None] >> np.arange(30)) % 2 == 1
        tile = scorer.tiler().scores(prefix, 10)[0]
        assert_allclose(tile, scorer.scores(members), rtol=0, atol=1e-12)


@pytest.mark.parametrize("weights", [None, np.geomspace(1, 1e6, 18)])
def test_the_closed_form_of_brier_equals_enumeration(weights):
    game = random_game(13, 18, 30, 3, weights=weights)
    closed = value(game, metric="brier")
    assert closed.engine == "closed-form"
    enumerated = value(game, metric="brier", engine="enumerate")
    assert_allclose(values(closed), values(enumerated), rtol=0, atol=1e-11)


def test_brier_is_exact_where_sums_over_rows_overflow_int64():
    wrong, right = [0.0, 1.0], [1.0, 0.0]
    game = Game(np.repeat([[wrong], [wrong], [right]], 40_000, axis=1), [0] * 40_000)

    def worth(sites):
        errors = sum(site < 2 for site in sites)
        return -(Fraction(errors, len(sites)) ** 2) if sites else Fraction(-1, 4)

    assert fractions(value(game, metric="brier")) == reference.shapley(3, worth)


@pytest.mark.parametrize(("sites", "weights"), [(500, None), (100, np.arange(1, 101))])
def test_brier_values_of_very_many_sites_sum_to_the_total(sites, weights):
    result = value(random_game(14, sites, weights=weights), metric="brier")
    assert result.exact
    assert values(result).sum() == pytest.approx(result.total, abs=1e-11)


@pytest.mark.parametrize("weights", [None, [1, 3, 2, 6]])
def test_an_owner_plays_the_mean_of_its_sites(weights):
    game = random_game(15, 4, 40, ties=True, owners=["trust", "b", "trust", "c"], weights=weights)
    heads = game.probabilities
    mean = np.average(heads[[0, 2]], axis=0, weights=weights and [1, 2])
    merged = Game(
        [mean, heads[1], heads[3]], game.labels, ["trust", "b", "c"], None, weights and [3, 3, 6]
    )
    assert value(game) == value(merged)
