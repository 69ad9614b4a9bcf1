"""Judges, and the noise of private heads, in games of numbers and of survival."""

import numpy as np
import pytest

from safe_tui.valuation import Game, assess, pooling, value
from safe_tui.valuation.head_noise import HeadNoise
from safe_tui.valuation.judging import opinion_on
from safe_tui.valuation.limits import NUMBER_REACH
from safe_tui.valuation.links import LINKS
from safe_tui.valuation.opinions import Panel
from safe_tui.valuation.results import Sampling
from safe_tui.valuation.running.runner import Runner
from safe_tui.valuation.singling_out import levelled
from safe_tui.valuation.solving import prepare
from safe_tui.valuation.uncertainty import Replays
from tests.valuation import reference
from tests.valuation.games import number_game, survival_game, values

ROLL = {"sites": list("abcd"), "patients": [50, 100, 200, 400]}
RULES = {"baseline": "prevalence", "sampling": Sampling(samples=1000, seed=0)}
HEADS = np.random.default_rng(0).normal(size=(4, 1, 9))


def game_like(game, outputs, rows=slice(None)):
    if game.outcome == "number":
        return Game.of_numbers(outputs[:, rows, 0], game.targets[rows], **ROLL)
    return Game(outputs[:, rows], game.labels[rows], times=game.times[rows], **ROLL)


def dealt(game, *cuts):
    parts = np.split(np.arange(len(game.labels)), cuts)
    return {s: game_like(game, game.outputs, rows) for s, rows in zip("abcd", parts, strict=False)}


def opinion(game, per="site"):
    scorer = prepare(game, None)
    return opinion_on(game, scorer, Runner(1), per=per, engine="auto", noise=None, **RULES)


def pooled(games, per="site", heads=HEADS, **known):
    rows = {site: len(game.labels) for site, game in games.items()}
    test = pooling.TestRows(rows, rows, (), None, **known)
    panel = Panel({site: opinion(game, per) for site, game in games.items()})
    roll = Game(np.full((4, 1, 2), 0.5), [0], **ROLL)
    rules = {"metric": prepare(games["a"], None).name, "heads": heads, "global_head": None}
    return pooling.pool(panel, roll, test, per=per, **rules, **RULES).divide()


@pytest.mark.parametrize("per", ["site", "patient"])
def test_judges_of_numbers_give_the_result_of_all_rows_together(per):
    game = number_game(0, 4, 500, skill=[1, 1, 0.6, -0.5], centre=0.4, **ROLL)
    found = pooled(dealt(game, 30, 200), per, mean=game.targets.mean(), variance=game.targets.var())
    central = assess(game, per=per)
    assert values(found.valuation) == pytest.approx(values(central.valuation), abs=5e-5)
    assert found.baseline_score == pytest.approx(central.baseline_score)
    assert found.score == pytest.approx(central.score, abs=2e-4)
    for ours, theirs in zip(found.sites, central.sites, strict=True):
        assert ours.share == pytest.approx(theirs.share, abs=1e-3)
        # A report holds no whole covariance, which costs most where the values differ widely.
        widening = np.ptp(ours.share_interval) / (np.ptp(theirs.share_interval) or np.nan)
        assert not theirs.share or 0.7 < widening < (1.4 if per == "site" else 2)
        assert {flag.kind for flag in ours.flags} == {flag.kind for flag in theirs.flags}
    assert found.sites[3].flags and not found.equal_shares


def test_without_the_judges_mean_no_gain_in_numbers_can_be_shown():
    assert pooled(dealt(number_game(1, 4, 300, **ROLL), 100)).why_equal == "unknown-baseline"


def test_judges_of_survival_count_for_their_comparable_pairs_over_their_rows():
    games = dealt(survival_game(2, 4, 300, ties=True, **ROLL), 40, 120)
    weights = [
        len(reference.comparable_pairs(each.times, each.labels)) / len(each.labels)
        for each in games.values()
    ]
    due = np.average([values(value(each)) for each in games.values()], 0, weights)
    found = pooled(games)
    assert values(found.valuation) == pytest.approx(due, abs=6e-5)
    assert found.baseline_score == 0.5 and not found.equal_shares and found.warnings == ()
    assert all(site.interval and site.share_interval for site in found.sites)


def test_a_judge_whose_events_form_no_pair_counts_for_next_to_nothing():
    games = dealt(survival_game(3, 4, 230, **ROLL), 200)
    alone = pooled({"a": games["a"]})
    games["b"] = Game(games["b"].probabilities, np.ones(30), times=np.ones(30), **ROLL)
    assert values(pooled(games).valuation) == pytest.approx(values(alone.valuation), abs=1e-6)


@pytest.mark.parametrize("per", ["site", "patient"])
@pytest.mark.parametrize("seed", range(4))
def test_the_worst_numbers_that_a_study_allows_fit_a_report(seed, per):
    random = np.random.default_rng(seed)
    targets = random.choice([-1, seed % 2, 1], 10) * NUMBER_REACH
    predictions = random.choice([-1, -1, -1, 1], (4, 10 if seed < 2 else 1)) * targets
    assert min(opinion(Game.of_numbers(predictions, targets, **ROLL), per).alone) < -100


def test_a_copy_of_a_head_that_repeats_one_row_for_each_horizon_is_flagged():
    heads = np.repeat(HEADS[[0, 1, 2, 0]], 3, axis=1)
    game = survival_game(4, 4, 100, **ROLL)
    for found in (assess(game, heads=heads), pooled(dealt(game, 50), heads=heads)):
        copies = [s.name for s in found.sites if "near-copy" in {f.kind for f in s.flags}]
        assert copies == ["a", "d"]


def linear_game(outcome, seed, rows, heads):
    """The seed fixes the rows, whatever the heads."""
    random = np.random.default_rng(seed)
    features = random.normal(size=(rows, heads.shape[2]))
    truth = features.sum(axis=1) / 3
    outputs = LINKS[outcome].outputs(features @ heads.transpose(0, 2, 1))
    if outcome == "number":
        return Game.of_numbers(outputs[:, :, 0], truth + random.normal(size=rows), **ROLL)
    times = random.exponential(np.exp(-truth))
    return Game(outputs, times < 1, times=np.minimum(times, 1), **ROLL)


@pytest.mark.parametrize("outcome", ["number", "survival"])
def test_a_head_aimed_at_one_patient_is_levelled_and_honest_ones_are_not(outcome):
    link, patients = LINKS[outcome], np.arange(40)
    honest = linear_game(outcome, 0, 40, (1 + HEADS / 2) / 3).outputs.astype(np.float32)
    assert np.array_equal(levelled(honest, patients, outcome), honest)
    spike = 3.0 * (patients == 7)[:, None]
    twin = link.scores(honest[0], 1e-30) - 1
    aimed = link.outputs(np.array([twin + 1, twin + spike, spike - 1])).astype(np.float32)
    first, second, third = levelled(aimed, patients, outcome)
    assert np.array_equal(first, aimed[0]) and np.array_equal(second, first)
    assert np.array_equal(third[7], third[8])


@pytest.mark.parametrize("outcome", ["number", "survival"])
def test_redrawn_noise_moves_the_values_as_new_noise_in_the_heads_does(outcome):
    deviation, random = 0.12, np.random.default_rng(1)
    drawn = [1 / 3 + random.normal(0, deviation, (4, 1, 9)) for _ in range(60)]
    games = [linear_game(outcome, 0, 300, heads) for heads in drawn]
    spread = np.std([values(value(game)) for game in games], axis=0)

    def deviations(variances):
        return np.tile([*np.sqrt(9 * variances) * deviation, 0], (4, 1))

    found = []
    for game, heads in zip(games[:3], drawn, strict=False):
        replays = Replays(prepare(game, None), np.full(4, 1 / 4), "prevalence", 0)
        found.append(replays.over_noise(game, HeadNoise(heads, deviations)).diagonal())
    assert 0.7 < np.sqrt(np.mean(found)) / spread.mean() < 1.8


@pytest.mark.parametrize("live", [2, 9])
def test_noise_is_redrawn_only_along_directions_in_which_rows_can_vary(live):
    heads, asked = HEADS * 0.3, []
    game = linear_game("number", 0, 50, heads[:, :, :live])

    def deviations(variances):
        asked.append(len(variances))
        return np.zeros((4, len(variances) + 1))

    (again,) = HeadNoise(heads, deviations).redrawn(game, 1, np.random.default_rng(0))
    assert asked == [live] and again.votes == pytest.approx(game.outputs)
