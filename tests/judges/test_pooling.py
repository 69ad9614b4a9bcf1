"""The judges' reports add up to what one test set of all their rows would give."""

import numpy as np
import pytest

from safe_tui.errors import InputError
from safe_tui.valuation import Game, assess, pooling
from safe_tui.valuation.judging import opinion_on
from safe_tui.valuation.opinions import Panel, Spread
from safe_tui.valuation.payment import require_payable
from safe_tui.valuation.results import Sampling
from safe_tui.valuation.running.runner import Runner
from safe_tui.valuation.solving import prepare
from tests.valuation.games import random_game, values

SITES = ("a", "b", "c", "d", "e")
RULES = {"baseline": "prevalence", "sampling": Sampling(samples=1000, seed=0)}


def game_of(seed, rows, **rest):
    rest = {"sites": SITES, "patients": [50, 100, 200, 400, 800]} | rest
    return random_game(seed, len(SITES), rows, **rest)


def on_rows(game, rows):
    own = {"sites": game.sites, "patients": game.patients, "owners": game.owners}
    return Game(game.probabilities[:, rows], game.labels[rows], **own)


def dealt(game, *cuts):
    """Judges are the first sites."""
    parts = np.split(np.arange(len(game.labels)), cuts)
    return {site: on_rows(game, rows) for site, rows in zip(SITES, parts, strict=False)}


def opinions_of(games, metric, per="site", engine="auto"):
    rules = RULES | {"per": per, "engine": engine, "noise": None}
    return {
        site: opinion_on(game, prepare(game, metric), Runner(1), **rules)
        for site, game in games.items()
    }


def pooled(games, metric, per="site", opinions=None, heads=None, has_classes=True):
    labels = np.concatenate([game.labels for game in games.values()])
    rows = {site: len(game.labels) for site, game in games.items()}
    test = pooling.TestRows(rows, rows, "01", np.bincount(labels).tolist() if has_classes else None)
    heads = np.random.default_rng(0).normal(size=(len(SITES), 2, 9)) if heads is None else heads
    panel = Panel(opinions or opinions_of(games, metric, per))
    rules = RULES | {"metric": metric, "per": per, "heads": heads, "global_head": None}
    return pooling.pool(panel, games["a"], test, **rules).divide()


def kinds(found):
    return {site.name: {flag.kind for flag in site.flags} for site in found.sites if site.flags}


@pytest.mark.parametrize("per", ["site", "patient"])
@pytest.mark.parametrize("metric", ["accuracy", "brier"])
def test_values_that_add_over_rows_are_those_of_all_rows_together(metric, per):
    for seed in range(3):
        game = game_of(seed, 400)
        found = pooled(dealt(game, 30, 150), metric, per)
        central = assess(game, metric=metric, per=per)
        assert values(found.valuation) == pytest.approx(values(central.valuation), abs=5e-5)
        assert found.baseline_score == pytest.approx(central.baseline_score)
        for ours, theirs in zip(found.sites, central.sites, strict=True):
            assert ours.share == pytest.approx(theirs.share, abs=2e-3)
            assert np.ptp(ours.interval) == pytest.approx(np.ptp(theirs.interval), rel=0.3)
            assert np.ptp(ours.share_interval) == pytest.approx(
                np.ptp(theirs.share_interval), rel=0.35
            )


def test_auroc_weighs_each_judge_by_its_pairs_over_its_rows():
    games = dealt(game_of(0, 300), 40, 120)
    own = [values(assess(game, metric="auroc").valuation) for game in games.values()]
    weights = [np.bincount(game.labels).prod() / len(game.labels) for game in games.values()]
    found = pooled(games, "auroc")
    assert values(found.valuation) == pytest.approx(np.average(own, 0, weights), abs=5e-5)
    assert [(part.name, part.rows) for part in found.by_judge] == [("a", 40), ("b", 80), ("c", 180)]
    assert np.array([part.values for part in found.by_judge]) == pytest.approx(
        np.array(own), abs=5e-5
    )
    assert found.sites[0].by_peers == pytest.approx(
        np.average(own[1:], 0, weights[1:])[0], abs=1e-4
    )
    assert found.sites[3].by_peers is None  # it did not judge


@pytest.mark.parametrize("metric", ["auroc", "accuracy", "brier"])
def test_one_judge_finds_the_tiers_and_flags_of_a_central_test_set(metric):
    game, heads = game_of(1, 600, skill=2), np.random.default_rng(0).normal(size=(5, 2, 9))
    spoilt = game.probabilities.copy()
    spoilt[4], heads[1] = spoilt[4, :, ::-1], heads[0]
    game = Game(spoilt, game.labels, sites=SITES, patients=game.patients)
    found = pooled({"a": game}, metric, heads=heads)
    central = assess(game, metric=metric, heads=heads)
    assert kinds(found) == kinds(central)
    assert kinds(found)["e"] == {"harmful", "weak-alone"} and kinds(found)["a"] == {"near-copy"}
    assert [site.tier for site in found.sites] == [site.tier for site in central.sites]
    assert found.gain_interval == pytest.approx(central.gain_interval, abs=0.015)


@pytest.mark.parametrize("metric", ["auroc", "accuracy", "f1"])
def test_shuffled_labels_earn_no_money(metric):
    equal = 0
    for seed in range(10):
        game = game_of(seed, 120)
        labels = np.random.default_rng(seed).permutation(game.labels)
        game = Game(game.probabilities, labels, sites=SITES, patients=game.patients)
        equal += pooled(dealt(game, 60), metric).equal_shares
    assert equal >= 9


@pytest.mark.parametrize("per", ["site", "patient"])
def test_rounding_is_no_gain_and_no_harm_where_all_heads_give_one_answer(per):
    for cases in range(11, 31):
        labels = (np.arange(331) * 7 % 331 < cases).astype(int)
        same = np.tile([0.9, 0.1], (len(SITES), len(labels), 1))
        game = Game(same, labels, sites=SITES, patients=[50, 100, 200, 400, 800])
        found = pooled(dealt(game, 97, 210), "accuracy", per)
        assert found.equal_shares and not kinds(found), cases


@pytest.mark.parametrize("metric", ["accuracy", "brier", "auroc", "balanced-accuracy"])
def test_without_the_counts_of_the_classes_only_a_baseline_that_needs_none_divides_money(metric):
    games = dealt(game_of(0, 300, skill=2), 100)
    known, found = pooled(games, metric), pooled(games, metric, has_classes=False)
    assert found.valuation == known.valuation and not known.equal_shares
    if metric in ("accuracy", "brier"):
        assert (found.why_equal, found.gain_interval) == ("unknown-baseline", None)
        with pytest.raises(InputError, match="--allow no-gain"):
            require_payable(found, ())
    else:
        assert found == known


def test_one_judge_that_samples_makes_the_result_sampled():
    games = dealt(game_of(0, 200), 100)
    opinions = opinions_of(games, "accuracy")
    opinions |= opinions_of({"b": games["b"]}, "accuracy", engine="tmc")
    found = pooled(games, "accuracy", opinions=opinions)
    assert not found.valuation.exact and all(s.sampling_error for s in found.valuation.sites)
    assert "sampled" in found.warnings[0]


def lying(opinion, place, per="site"):
    """It takes half of every other site's value for itself."""
    said = np.array(opinion.under(per).values) / 2
    said[place] += said.sum()
    false = opinion.under(per).model_copy(update={"values": tuple(said)})
    return opinion.model_copy(update={f"per_{per}": false})


@pytest.mark.parametrize("per", ["site", "patient"])
def test_a_judge_that_favours_itself_is_flagged_and_stops_payment(per):
    games = dealt(game_of(0, 500), 100, 200, 300, 400)
    opinions = opinions_of(games, "auroc", per)
    honest = pooled(games, "auroc", per, opinions)
    assert not kinds(honest)
    require_payable(honest, ())

    wide = Spread(common=(9,) * 5, own=(9,) * 5)  # no way to hide
    liar = lying(opinions["c"], 2, per).model_copy(update={f"{per}_spread": wide})
    found = pooled(games, "auroc", per, opinions | {"c": liar})
    assert kinds(found) == {"c": {"self-favouring"}}
    assert found.sites[2].by_peers == honest.sites[2].by_peers
    with pytest.raises(InputError, match="--allow self-favouring"):
        require_payable(found, ())


def test_few_honest_judges_are_flagged_though_each_head_suits_its_own_patients():
    flagged = 0
    for seed in range(12):
        games = dealt(game_of(seed, 400), 40, 100, 180, 280)
        for at, game in enumerate(games.values()):
            better = game.probabilities.copy()
            better[at] = 0.9 * better[at] + 0.1 * np.eye(2)[game.labels]
            games[SITES[at]] = Game(better, game.labels, sites=SITES, patients=game.patients)
        flagged += sum("self-favouring" in each for each in kinds(pooled(games, "auroc")).values())
    assert flagged < 0.05 * 12 * len(SITES)


def test_judges_of_one_owner_are_no_peers():
    games = dealt(game_of(0, 300, owners=("x", "x", "y", "z", "z")), 100, 200)
    found = pooled(games, "auroc")
    assert found.sites[0].by_peers == pytest.approx(found.by_judge[2].values[0])
