"""Games of survival, held to Harrell's definition pair by pair."""

from collections import Counter
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

from safe_tui.errors import InputError
from safe_tui.valuation import Game, assess, score, value
from safe_tui.valuation.solving import prepare
from tests.valuation import reference
from tests.valuation.games import fractions, random_game, survival_game, values


def drawn_game(seed):
    """Its sizes, ties, censoring, weights and owners all follow from the seed."""
    random = np.random.default_rng(seed)
    n, rows = int(random.integers(1, 7)), int(random.integers(1, 25))
    return survival_game(
        seed,
        n,
        rows,
        ties=seed % 2,
        censoring=random.choice([0.01, 1, 8]),
        weights=random.integers(1, 500, n) if seed % 3 == 1 else None,
        owners=random.integers(3, size=n) if seed % 5 == 2 else None,
    )


def pairs_of(game, partners, seed=0):
    pairings = prepare(game, "c-index", partners, seed).pairings
    blocks = (zip(*block, strict=True) for each in pairings for block in each.blocks())
    return [(int(case), int(other)) for block in blocks for case, other in block]


@pytest.mark.parametrize("seed", range(45))
@pytest.mark.parametrize("partners", ["all", 3])
def test_values_equal_brute_force_as_fractions(seed, partners):
    game = drawn_game(seed)
    pairs = None if partners == "all" else pairs_of(game, partners, seed)
    worth, n = reference.c_index_worth(game, pairs), len(set(game.owners or game.sites))
    expected = reference.shapley(n, worth)
    for engine in ("auto", "count", "enumerate"):
        result = value(game, engine=engine, partners=partners, seed=seed)
        assert (result.metric, result.exact) == ("c-index", True)
        assert fractions(result) == expected, engine


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("partners", ["all", 4])
def test_counting_and_enumerating_agree_on_more_sites(ties, partners):
    game = survival_game(1, 15, 40, ties=ties)
    counted = value(game, engine="count", partners=partners)
    assert fractions(counted) == fractions(value(game, engine="enumerate", partners=partners))


@pytest.mark.parametrize("ties", [False, True])
def test_the_kernel_scores_as_the_definition_does(ties):
    game = survival_game(2, 12, 120, ties=ties)
    members = np.random.default_rng(0).random((900, 12)) < 0.3
    found, worth = prepare(game, "c-index").scores(members), reference.c_index_worth(game)
    due = [float(worth(tuple(np.flatnonzero(each)))) for each in members[:40]]
    assert_allclose(found[:40], due, rtol=0, atol=1e-14)


def test_a_game_worked_by_hand():
    # Rows 0 and 1 die together and are no pair. Each pairs with 2, censored that day, and with 3.
    risk = np.array([0.9, 0.2, 0.2, 0.5])
    game = Game(np.stack([1 - risk, risk], 1)[None], [1, 1, 0, 1], times=[5, 5, 5, 7])
    assert score(game) == (1 + 1 + 0.5 + 0) / 4


def test_with_all_events_first_it_is_auroc():
    plain = random_game(3, 5, 40)
    timed = Game(plain.probabilities, plain.labels, times=np.ones(40))
    assert fractions(value(timed)) == fractions(value(plain, metric="auroc"))


def test_partners_are_few_comparable_and_fixed_by_the_seed():
    game = survival_game(4, 2, 200, ties=True)
    pairs = pairs_of(game, 10)
    assert len(set(pairs)) == len(pairs)
    assert set(pairs) <= set(reference.comparable_pairs(game.times, game.labels))
    assert max(Counter(case for case, _ in pairs).values()) <= 10
    assert pairs == pairs_of(game, 10) != pairs_of(game, 10, seed=1)
    assert value(game, partners=10).partners == 10
    assert value(game, partners=200).partners is None


def test_partners_favour_neither_early_nor_late_events():
    game = survival_game(5, 1, 300, censoring=0.2)
    early = (game.times < np.quantile(game.times, 0.3)).astype(float)  # right on those alone
    game = Game(np.stack([1 - early, early], 1)[None], game.labels, times=game.times)
    drawn = [score(game, partners=20, seed=seed) for seed in range(60)]
    assert np.mean(drawn) == pytest.approx(score(game), abs=0.003)


@pytest.mark.parametrize("engine", ["stratified", "tmc"])
def test_samplers_come_near(engine):
    game = survival_game(6, 7, 60)
    assert_allclose(
        values(value(game, engine=engine, samples=8000)), values(value(game)), atol=0.01
    )


def test_intervals_are_as_wide_as_values_vary_over_test_sets():
    games = [survival_game(seed, 3, 150, skill=[0.5, 1, 2]) for seed in range(150)]
    spread = np.std([values(value(game)) for game in games], axis=0)
    widths = [[np.ptp(site.interval) for site in assess(game).sites] for game in games[:4]]
    assert_allclose(np.mean(widths, axis=0) / 2 / 1.96, spread, rtol=0.15)


def test_rows_that_repeat_a_patient_do_not_narrow_an_interval():
    once = survival_game(7, 3, 100)
    rows = np.repeat(np.arange(100), 4)
    often = Game(
        once.probabilities[:, rows], once.labels[rows], times=once.times[rows], patient_of_row=rows
    )
    for ours, theirs in zip(assess(once).sites, assess(often).sites, strict=True):
        assert ours.interval == pytest.approx(theirs.interval, rel=1e-6)


@cache
def assessed():
    groups = ["women", "men"] * 300
    game = survival_game(8, 5, 600, skill=[2, 2, 2, 0, -2], groups=groups, patients=[50] * 5)
    return game, assess(game)


def test_a_blind_and_a_reversed_head_are_flagged_and_ranked_last():
    _, found = assessed()
    kinds = [{flag.kind for flag in site.flags} for site in found.sites]
    assert kinds[:3] == [set()] * 3 and "weak-alone" in kinds[3] and "harmful" in kinds[4]
    assert [site.tier for site in found.sites][2:] == [1, 2, 3]
    assert found.sites[4].share == 0 and found.baseline_score == 0.5 and not found.equal_shares
    assert all(site.share_interval for site in found.sites)


def test_a_subgroup_is_a_game_of_its_own_rows():
    game, found = assessed()
    women = Game(game.probabilities[:, ::2], game.labels[::2], times=game.times[::2])
    assert {each.name: each.values for each in found.by_group}["women"] == pytest.approx(
        values(value(women))
    )
    assert found.by_class == ()


def test_sites_of_one_size_get_the_same_per_patient():
    for site in assessed()[1].sites:
        assert site.per_patient.value == pytest.approx(site.per_site.value, abs=1e-9)


def test_heads_that_know_nothing_get_equal_shares():
    assert sum(assess(survival_game(seed, 3, 80, skill=0)).equal_shares for seed in range(10)) >= 9


@pytest.mark.parametrize("events", [[0] * 30, [1] * 30])
def test_a_game_with_no_comparable_pair_says_so(events):
    found = assess(Game(survival_game(9, 3).probabilities, events, times=np.ones(30)))
    assert found.score == 0.5 and found.equal_shares
    assert any("no comparable pair" in warning for warning in found.warnings)


def test_a_game_in_which_nobody_is_censored_draws_no_warning():
    game = survival_game(10, 3, 80, censoring=1e-9)
    assert game.labels.all() and assess(game).warnings == ()


def test_the_file_keeps_the_times():
    game = survival_game(11, 4, weights=[1, 2, 3, 4])
    again = Game.from_bytes(game.to_bytes())
    assert again.to_bytes() == game.to_bytes() and value(again) == value(game)
    assert np.array_equal(again.first(2).times, game.times)


@pytest.mark.parametrize(
    ("classes", "times", "cause"),
    [
        (3, [1, 2, 3], "two classes"),
        (2, [1, 2], "shape"),
        (2, [1, np.nan, 3], r"times\[1\] is NaN"),
        (2, [1, 2, -3], r"times\[2\] is negative"),
        (2, ["a", "b", "c"], "not an array of numbers"),
    ],
)
def test_bad_times_are_refused(classes, times, cause):
    with pytest.raises(InputError, match=cause):
        random_game(0, 2, 3, classes, times=times)


def test_a_metric_that_does_not_suit_the_game_is_refused():
    with pytest.raises(InputError, match="this is a game of survival") as refusal:
        value(survival_game(0, 2), metric="auroc")
    assert "c-index" in refusal.value.remedy
    with pytest.raises(InputError, match="this is a game of classes"):
        value(random_game(0, 2), metric="c-index")
