"""Small studies that are quick to simulate."""

from safe_tui.simulation.scenario import Scenario
from tests.learning.samples import rows_of, study_of

LABELS = {"a": [0, 1, 2] * 12, "b": [0, 0, 1] * 5, "c": [2, 1] * 4}


def scenario_of(*settings):
    study = study_of(3, 'sites=["a", "b", "c"]', "training.rounds=2", *settings)
    sites = {site: rows_of(labels, seed) for seed, (site, labels) in enumerate(LABELS.items())}
    return Scenario(study, sites, rows_of([0, 1, 1, 2] * 15, seed=9))
