"""Intervals, tiers, flags and floors go by patient."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from safe_tui.errors import InputError
from safe_tui.valuation import Game, assess
from safe_tui.valuation.results import differences
from tests.valuation.games import random_game


def with_copies(game, visits, **rest):
    rows = np.repeat(np.arange(len(game.labels)), visits)
    return Game(game.probabilities[:, rows], game.labels[rows], patient_of_row=rows, **rest)


@pytest.mark.parametrize("rows", [1, 10])
def test_a_95_percent_interval_holds_the_true_value_about_that_often(rows):
    bench = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "valuation" / "intervals.py")
    truth = bench["true_values"]("accuracy", 100_000)
    assert 0.92 <= bench["coverage"]("accuracy", truth, 100, (rows, rows), 200) <= 0.98


@pytest.mark.parametrize("metric", ["accuracy", "balanced-accuracy", "brier"])
@pytest.mark.parametrize("visits", [1, 7])
def test_repeating_each_patients_row_changes_no_interval_tier_or_flag(metric, visits):
    game = random_game(0, 4, 60)
    once, again = (assess(each, metric=metric) for each in (game, with_copies(game, visits)))
    for ours, theirs in zip(once.sites, again.sites, strict=True):
        assert theirs.interval == pytest.approx(ours.interval, abs=1e-12)
        assert (theirs.tier, theirs.ranks, theirs.flags) == (ours.tier, ours.ranks, ours.flags)
    assert visits > 1 or not differences(once, again)


def test_many_rows_of_few_patients_give_no_interval():
    found = assess(with_copies(random_game(0, 3, 19), 10))
    assert (found.sites[0].interval, found.by_class) == (None, ())
    assert "Too few test patients" in found.warnings[0]


def test_a_subgroup_of_few_patients_is_hidden_also_from_subtraction():
    groups = np.repeat(["large", "middle", "small"], [400, 250, 50])
    found = assess(with_copies(random_game(0, 3, 70), 10, groups=groups))
    assert [(each.name, each.rows) for each in found.by_group] == [("large", 400), (None, 300)]


def test_a_game_keeps_numbers_in_place_of_ids():
    game = random_game(0, 3, 4, patient_of_row=["MRN-9", "MRN-2", "MRN-9", "MRN-5"])
    assert b"MRN" not in game.to_bytes().replace(b"\0", b"")
    assert Game.from_bytes(game.to_bytes()).first(2).patient_of_row.tolist() == [0, 1, 0, 2]
    assert b"patient" not in random_game(0, 3, 4).to_bytes()


@pytest.mark.parametrize("ids", [[1, 2], ["a", "", "b"], [1, None, 2], np.array([1, np.nan, 2])])
def test_each_row_needs_its_patient(ids):
    with pytest.raises(InputError, match="patient_of_row"):
        random_game(0, 2, 3, patient_of_row=ids)
