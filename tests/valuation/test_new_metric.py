"""A metric is one class and one line in the table. This file adds one, and edits nothing else."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

from safe_tui.errors import InputError
from safe_tui.valuation import Assessment, assess, value
from safe_tui.valuation.metrics import METRICS
from safe_tui.valuation.metrics.metric import Metric
from tests.learning.samples import study_of
from tests.valuation import reference
from tests.valuation.games import fractions, random_game, values

GAME = random_game(0, 5, 40, 3)


class Majority(Metric):
    """The part of the rows on which most of a coalition's heads are right by themselves."""

    name = "majority"
    title = "majority vote"
    enumerated_sites = 12

    def __init__(self, players):
        super().__init__(players)
        self.part_weights = (Fraction(1, players.n_rows),)
        self._leads = np.where(players.votes.argmax(axis=2) == players.labels, 1, -1)

    def parts(self, members):
        return (members @ self._leads > 0).sum(axis=1, keepdims=True)

    def prevalence(self):
        return Fraction(int(self.players.class_counts.max()), self.players.n_rows)

    def seconds_per_coalition(self):
        return 1e-9 * self._leads.size


def slow_worth(sites):
    won = 0
    for row, label in enumerate(GAME.labels):
        right = [GAME.probabilities[site, row].argmax() == label for site in sites]
        won += right.count(True) > right.count(False)
    return Fraction(won, len(GAME.labels))


@pytest.fixture
def majority(monkeypatch):
    monkeypatch.setitem(METRICS, "majority", Majority)


@pytest.mark.parametrize("engine", ["auto", "enumerate"])
def test_a_new_metric_gives_the_fractions_of_a_slow_reference(majority, engine):
    result = value(GAME, metric="majority", engine=engine)
    assert (result.metric, result.exact) == ("majority", True)
    assert fractions(result) == reference.shapley(5, slow_worth)


def test_a_new_metric_can_be_sampled(majority):
    result = value(GAME, metric="majority", engine="stratified", samples=20_000)
    assert_allclose(values(result), np.array(reference.shapley(5, slow_worth), float), atol=0.01)


def test_a_new_metric_gets_shares_that_survive_json(majority):
    result = assess(GAME, metric="majority")
    assert result.score == pytest.approx(slow_worth(range(5)))
    assert sum(site.share for site in result.sites) == pytest.approx(1)
    assert Assessment.model_validate_json(result.model_dump_json()) == result


def test_a_study_can_name_a_new_metric_within_its_reach(majority):
    rules = study_of(2, "valuation.metric=majority", "valuation.engine=enumerate").valuation
    assert rules.metric == "majority"
    with pytest.raises(InputError, match="at most 12 sites under majority"):
        rules.check_reach("abcdefghijklm")
    with pytest.raises(InputError, match="cannot value majority"):
        study_of(2, "valuation.metric=majority", "valuation.engine=count")


def test_a_name_that_is_not_in_the_table_is_refused():
    with pytest.raises(InputError, match=r"valuation\.metric.*accuracy"):
        study_of(2, "valuation.metric=majority")
    with pytest.raises(InputError, match="no metric 'majority'"):
        value(GAME, metric="majority")


def test_each_metric_is_filed_under_its_own_name():
    assert [metric.name for metric in METRICS.values()] == list(METRICS)
