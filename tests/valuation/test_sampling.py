import numpy as np
import pytest
from numpy.testing import assert_allclose

from safe_tui.valuation import Game, assess, value
from tests.valuation.games import random_game, values


def errors(valuation):
    return np.array([site.sampling_error for site in valuation.sites])


def test_stratified_error_bars_cover_the_exact_values_about_95_times_in_100():
    game = random_game(0, 12, 60)
    exact = values(value(game))
    runs = [value(game, engine="stratified", samples=2000, seed=seed) for seed in range(40)]
    assert 0.91 <= np.mean([abs(values(run) - exact) <= errors(run) for run in runs]) <= 0.99


def test_stratified_sampling_beats_tmc_at_the_same_cost():
    game = random_game(1, 20, 100)
    exact = values(value(game))
    stratified, tmc = (value(game, engine=name, samples=4000) for name in ("stratified", "tmc"))
    assert abs(values(stratified) - exact).max() < abs(values(tmc) - exact).max() / 2


@pytest.mark.parametrize("engine", ["stratified", "tmc"])
@pytest.mark.parametrize("metric", ["accuracy", "auroc", "log-loss"])
@pytest.mark.parametrize("sites", [1, 2, 3, 7])
def test_samplers_approach_the_exact_values(engine, metric, sites):
    game = random_game(sites, sites, 30)
    sampled = value(game, metric=metric, engine=engine, samples=20_000)
    close = 0.003 if engine == "stratified" else 0.03
    assert_allclose(values(sampled), values(value(game, metric=metric)), rtol=0, atol=close)
    assert not sampled.exact
    assert all("fraction" not in site for site in sampled.to_json()["sites"])


def test_a_sampled_result_depends_on_its_seed_and_not_on_the_workers():
    game = random_game(2, 30)
    one, three, other = (
        value(game, engine="stratified", samples=5000, seed=seed, workers=workers)
        for seed, workers in ((7, 1), (7, 3), (8, 1))
    )
    assert one == three
    assert (values(one) != values(other)).all()


def test_auto_says_everywhere_that_it_samples_100_sites(caplog):
    heads = np.array(random_game(3, 100, 40).probabilities)
    labels = random_game(3, 100, 40).labels
    heads[0] = np.eye(2)[1 - labels]
    reports = []
    result = assess(Game(heads, labels), samples=20_000, on_progress=reports.append)
    assert (result.valuation.engine, result.valuation.exact) == ("stratified", False)
    assert "sampled" in caplog.text
    assert "sampled" in result.warnings[0]
    assert not reports[0].exact
    assert values(result.valuation).sum() == pytest.approx(result.valuation.total)
    assert values(result.valuation).argmin() == 0
    assert [flag.kind for flag in result.sites[0].flags] == ["weak-alone"]
