import json
from fractions import Fraction

import numpy as np
import pytest

from safe_tui.valuation import Game, assess, value
from tests.shared_data import shared
from tests.valuation import reference
from tests.valuation.games import fractions, random_game

ENGINES = ["auto", "count", "enumerate"]


def expected(game):
    return reference.accuracy_values(reference.quantise(game.probabilities), game.labels)


def test_the_quick_references_equal_the_definition():
    game = random_game(0, 5, classes=3, ties=True)
    worth = reference.accuracy_worth(reference.quantise(game.probabilities), game.labels)
    assert expected(game) == reference.shapley(5, worth)
    quarters = (game.probabilities * 4).astype(int)
    assert reference.tallied_values(quarters, game.labels) == expected(game)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("classes", [2, 3, 7])
def test_accuracy_values_equal_brute_force(engine, ties, classes):
    for sites in range(1, 13):
        game = random_game([sites, classes], sites, 25, classes, ties=ties, skill=sites % 3)
        assert fractions(value(game, engine=engine)) == expected(game), sites


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize(("sites", "classes"), [(17, 2), (18, 4), (17, 12)])
def test_games_of_several_tiles_equal_brute_force(sites, classes, ties):
    game = random_game(sites, sites, 8, classes, ties=ties, skill=0.3)
    answer = expected(game)
    assert fractions(value(game, engine="count")) == answer
    assert fractions(value(game, engine="enumerate")) == answer


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize(("sites", "classes"), [(22, 3), (23, 6), (24, 10), (22, 80)])
def test_counting_equals_enumeration_where_cells_must_be_cut(sites, classes, ties):
    game = random_game(sites, sites, 12, classes, ties=ties, skill=0.4)
    assert fractions(value(game, engine="count")) == fractions(value(game, engine="enumerate"))


@pytest.mark.parametrize(
    ("sites", "classes"), [(31, 2), (41, 2), (42, 2), (43, 2), (31, 3), (37, 3)]
)
def test_games_too_large_for_brute_force_equal_a_tally_by_size_and_sum(sites, classes):
    game = random_game(sites, sites, 3, classes, ties=True, skill=0)
    quarters = (game.probabilities * 4).astype(int)
    assert fractions(value(game, engine="count")) == reference.tallied_values(quarters, game.labels)


@pytest.mark.parametrize(("sites", "classes", "skill"), [(47, 2, 1), (50, 2, 0), (44, 3, 1.5)])
def test_credits_too_wide_for_one_word_equal_a_tally(sites, classes, skill):
    game = random_game(sites, sites, 2, classes, ties=True, skill=skill)
    quarters = (game.probabilities * 4).astype(int)
    found = value(game, engine="count", workers=1)
    assert fractions(found) == reference.tallied_values(quarters, game.labels)


def test_the_largest_margins_of_the_most_sites_fit_their_keys():
    sure = np.eye(2, dtype=int)[np.arange(50) % 2][:, None]
    found = value(Game(sure, [1]), engine="count", workers=1)
    assert fractions(found) == reference.tallied_values(sure, [1])


def test_format_1_still_samples_past_42_sites():
    game = random_game(0, 43, 4, skill=9)
    assert assess(game, samples=500).valuation.exact
    assert not assess(game, samples=500, format=1).valuation.exact


@pytest.mark.parametrize("engine", ENGINES)
def test_heads_that_all_tie_split_the_rows_of_the_first_class(engine):
    game = Game(np.full((4, 3, 3), 1 / 3), [0, 1, 2])
    assert fractions(value(game, engine=engine)) == [Fraction(1, 12)] * 4


@pytest.mark.parametrize(
    ("name", "sites", "engine", "workers"),
    [
        *(("stroke", n, engine, 1) for n in (5, 16, 20) for engine in ENGINES),
        *(("mnist", n, engine, 3) for n in (5, 14, 20) for engine in ENGINES),
        ("stroke", 30, "auto", 2),
        ("mnist", 30, "count", 2),
    ],
)
def test_real_games_give_their_known_fractions(name, sites, engine, workers):
    answers = json.loads(shared("games/answers.json").read_text())[name][str(sites)]
    game = Game.load(shared(f"games/{name}.npz")).first(sites)
    result = value(game, engine=engine, workers=workers)
    assert [site.fraction for site in result.sites] == answers
    assert result.exact
    assert result.total == float(sum(map(Fraction, answers)))
