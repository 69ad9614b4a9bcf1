from fractions import Fraction

import numpy as np
import pytest

from safe_tui.errors import InputError, SafeError
from safe_tui.learning.networks import first_weights
from safe_tui.learning.scoring import predict
from safe_tui.simulation.comparing import compare
from safe_tui.simulation.retraining import Retraining, shapley
from safe_tui.simulation.running import run_study, trained_model
from safe_tui.simulation.scenario import Scenario
from safe_tui.valuation import Cluster
from tests.learning.samples import study_of
from tests.simulation.samples import scenario_of
from tests.valuation import reference
from tests.valuation.games import fractions


def slow_worth(scenario):
    """A study of the coalition's sites alone, scored by hand."""

    def worth(members):
        if not members:
            return Fraction(0)
        sites = dict(list(scenario.sites.items())[at] for at in members)
        model = trained_model(scenario.study, first_weights(scenario.study), sites)
        said = predict(scenario.study, model, scenario.test.inputs).argmax(axis=1)
        return Fraction(int((said == scenario.test.labels).sum()), len(said))

    return worth


@pytest.fixture(scope="module")
def retrained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    return folder, Retraining(scenario_of(), [0, 1], folder).run(workers=2)


@pytest.mark.parametrize("sites", range(1, 7))
def test_the_values_of_a_table_of_worths_are_those_of_the_definition(sites):
    worths = [Fraction(int(n), 7) for n in np.random.default_rng(sites).integers(9, size=2**sites)]
    due = reference.shapley(sites, lambda members: worths[sum(1 << at for at in members)])
    assert shapley(worths) == due


def test_the_truth_and_its_floor_are_the_values_of_a_study_for_each_coalition(retrained):
    found = [fractions(each.valuation) for each in retrained[1]]
    seeded = (scenario_of(f"training.seed={seed}") for seed in (0, 1))
    assert found == [reference.shapley(3, slow_worth(each)) for each in seeded]
    assert found[0] != found[1]


def test_a_cluster_finishes_what_processes_began_and_trains_only_that(retrained):
    distributed = pytest.importorskip("distributed")
    folder, whole = retrained
    for file in folder.rglob("coalition-[35].*"):
        file.unlink()
    resumed, steps = Retraining(scenario_of(), [0, 1], folder), []
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        found = resumed.run(None, Cluster(cluster.scheduler_address), lambda *s: steps.append(s))
    assert [each.valuation for each in found] == [each.valuation for each in whole]
    assert len(steps) == 4 and steps[-1] == ("Retraining", 8, 8)


def test_the_baselines_of_the_comparison_are_what_their_names_say(retrained):
    scenario, (truth, floor) = scenario_of(), retrained[1]
    ours, paper = run_study(scenario), run_study(scenario_of("valuation.method=paper"))
    found = {each["method"]: each for each in compare(scenario, ours, paper, [truth, floor])}
    worth = slow_worth(scenario)
    losses = [worth((0, 1, 2)) - worth(others) for others in ((1, 2), (0, 2), (0, 1))]
    assert found["leave-one-out"]["values"] == [float(each) for each in losses]
    assert found["size"]["shares"] == pytest.approx([36 / 59, 15 / 59, 8 / 59])
    assert found["equal"]["shares"] == pytest.approx([1 / 3] * 3)
    assert found["tmc"]["values"] == pytest.approx(found["safe-paper"]["values"], abs=0.1)
    valuations = ours.assessment.valuation, paper.assessment.valuation, floor.valuation
    for method, valuation in zip(("safe", "safe-paper", "another-seed"), valuations, strict=True):
        assert found[method]["values"] == [site.value for site in valuation.sites]


def test_an_owners_sites_train_as_one_under_a_metric_of_floats(tmp_path):
    scenario = scenario_of('valuation.owners={t=["a", "c"]}', "valuation.metric=log-loss")
    (found,) = Retraining(scenario, [0], tmp_path).run(workers=1)
    assert [site.name for site in found.valuation.sites] == ["t", "b"]
    sites = {site: scenario.sites[site] for site in "ac"}
    model = trained_model(scenario.study, first_weights(scenario.study), sites)
    said = predict(scenario.study, model, scenario.test.inputs)
    due = np.log(said[np.arange(len(said)), scenario.test.labels]).mean()
    assert found.worths[:2] == pytest.approx([-np.log(3), due], abs=1e-5)
    assert Retraining(scenario, [0], tmp_path).run() == [found]


def test_a_coalition_that_diverges_is_named_as_the_cause():
    scenario = scenario_of("training.learning_rate=100", "training.weight_decay=1")
    with pytest.raises(SafeError, match="diverged"):
        Retraining(scenario, [0], None).run(workers=1)


def test_too_many_coalitions_are_refused_at_once():
    names, usual = [f"s{n}" for n in range(13)], scenario_of()
    sites = dict.fromkeys(names, usual.test)
    with pytest.raises(InputError, match="8,191 studies"):
        Retraining(Scenario(study_of(3, f"sites={names}"), sites, usual.test), [0], None)
