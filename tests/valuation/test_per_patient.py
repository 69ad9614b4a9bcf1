"""The value per patient, against the mean gain over every joining order."""

import threading
from fractions import Fraction
from functools import cache
from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from safe_tui.valuation import Cancelled, Game, InputError, assess, per_patient, score, value
from safe_tui.valuation.metrics import metrics_for
from safe_tui.valuation.running import runner
from tests.valuation.games import random_game, values


def over_all_orders(game, sizes, metric):
    worth = cache(lambda coalition: score(game, coalition, metric=metric))
    found = dict.fromkeys(sizes, 0.0)
    for order in permutations(sizes):
        chance = Fraction(1)
        for at, site in enumerate(order):
            chance *= Fraction(sizes[site], sum(sizes[later] for later in order[at:]))
        for at, site in enumerate(order):
            before = frozenset(order[:at])
            found[site] += float(chance) * (worth(before | {site}) - worth(before))
    return list(found.values())


@pytest.mark.parametrize("metric", metrics_for("class"))
@pytest.mark.parametrize("sizes", [[7], [1, 10**6], [200, 400, 800, 1600, 6400, 3]], ids=len)
@pytest.mark.parametrize("in_tiles", [False, True])
def test_values_are_the_mean_gain_over_orders_drawn_by_patients(
    metric, sizes, in_tiles, monkeypatch
):
    monkeypatch.setattr(per_patient, "is_small", lambda scorer: not in_tiles)
    monkeypatch.setattr(per_patient, "_TILE_BITS", 6)
    game = random_game(1, len(sizes), 30, 3, ties=True, patients=sizes)
    found = value(game, per="patient", metric=metric, workers=1)
    due = over_all_orders(game, dict(zip(game.sites, sizes, strict=True)), metric)
    assert (found.exact, found.per) == (True, "patient")
    assert_allclose(values(found), due, rtol=0, atol=1e-12)


def test_equal_sizes_give_the_shapley_value_over_many_tiles_and_shards():
    game = random_game(2, 22, 60, patients=[50] * 22)
    found = value(game, per="patient", workers=1)
    assert_allclose(values(found), values(value(game)), rtol=0, atol=1e-12)


def test_tiles_and_shards_agree_with_the_direct_sum_for_uneven_sizes(monkeypatch):
    game = random_game(2, 12, 40, patients=np.arange(1, 13) ** 3)
    direct = value(game, per="patient")
    monkeypatch.setattr(per_patient, "is_small", lambda scorer: False)
    for name, number in ("_TILE_BITS", 7), ("_LEAST_SHARD_BITS", 9), ("_FOLD_SECONDS", 1e-4):
        monkeypatch.setattr(per_patient, name, number)
    assert_allclose(values(value(game, per="patient")), values(direct), rtol=0, atol=1e-10)


def test_an_owner_has_its_sites_patients_and_weights_stand_in_for_patients():
    game = random_game(3, 4, 40, owners=["a", "b", "a", "c"], weights=[10, 20, 30, 5])
    due = over_all_orders(game, {"a": 40, "b": 20, "c": 5}, "accuracy")
    assert_allclose(values(value(game, per="patient", metric="accuracy")), due, atol=1e-12)


def test_sampled_values_are_marked_and_their_error_bars_hold_the_exact_ones():
    game, held = random_game(4, 10, 80, patients=np.arange(1, 11) ** 2), []
    exact = value(game, per="patient")
    for seed in range(10):
        found = value(game, per="patient", engine="stratified", samples=8_000, seed=seed, workers=1)
        assert not found.exact and values(found).sum() == pytest.approx(exact.total)
        errors = [site.sampling_error for site in found.sites]
        held += [*(abs(values(found) - values(exact)) <= errors)]
    assert np.mean(held) >= 0.88 and max(errors) < 0.01


def test_past_its_reach_and_beside_a_large_game_it_is_sampled():
    game = random_game(5, 26, 40, patients=range(1, 27))
    assert value(game, per="patient", samples=1000).sampling.samples == 1000
    found = assess(game.first(22), metric="accuracy", samples=1000)
    assert found.valuation.exact and found.sites[0].per_patient.sampling_error


@pytest.mark.parametrize("per", ["site", "patient"])
def test_a_result_shows_both_rules_and_pays_by_the_one_asked_for(per):
    game = random_game(6, 4, 300, patients=[100, 200, 400, 3200])
    found = assess(game, per=per)
    assert found.valuation == value(game, per=per)
    for own, site in zip(found.valuation.sites, found.sites, strict=True):
        paying = getattr(site, f"per_{per}")
        assert (paying.value, paying.share) == (own.value, site.share)
        assert site.interval[0] < own.value < site.interval[1]
    assert sum(site.gain for site in found.sites) == pytest.approx(
        found.score - found.baseline_score
    )
    assert found.sites[3].per_patient.share > 0.5 > found.sites[3].per_site.share


def test_a_cancelled_run_resumes_from_its_shards_unless_the_sizes_differ(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_SAVING_SECONDS", 0)
    game, cancel = random_game(7, 23, 60, patients=range(1, 24)), threading.Event()
    options = {"per": "patient", "workers": 1, "work_dir": tmp_path}
    with pytest.raises(Cancelled):
        value(game, cancel=cancel, on_progress=lambda now: now.done and cancel.set(), **options)
    other, seen = Game(game.probabilities, game.labels, patients=range(2, 25)), []
    value(other, on_progress=seen.append, **options)
    assert seen[-1].resumed == 0
    assert value(game, on_progress=seen.append, **options) == value(game, per="patient")
    assert seen[-1].resumed > 0


def test_the_sizes_are_kept_in_the_file_and_checked():
    game = Game.from_bytes(random_game(0, 3, patients=[5, 6, 7]).to_bytes())
    assert game.first(2).patients.tolist() == [5, 6]
    for sizes in [1, 2], [0, 1, 2], [1.5, 2, 3], [np.nan, 1, 2], ["a", "b", "c"]:
        with pytest.raises(InputError, match="patients"):
            random_game(0, 3, patients=sizes)
    for solve in value, assess:
        with pytest.raises(InputError, match="how many patients"):
            solve(random_game(0, 3), per="patient")
