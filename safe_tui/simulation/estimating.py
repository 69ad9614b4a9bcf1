"""How long a study takes on one core, from a few steps of it."""

import time
from dataclasses import dataclass
from typing import Self

import numpy as np

from safe_tui.learning.networks import random_weights
from safe_tui.learning.training import train
from safe_tui.simulation.scenario import Scenario

_BATCHES = 8
_SCORING_COST = 1 / 3  # of a row's forward and backward pass


@dataclass(frozen=True)
class Pace:
    """In CPU seconds."""

    training: float
    """All rounds, with all sites."""
    scoring: float
    """One model on the test set."""

    @classmethod
    def of(cls, scenario: Scenario) -> Self:
        # Calibrating noise for these few rows would take longer than the steps do.
        study = scenario.changed("privacy", epsilon=None).changed("training", local_epochs=1).study
        site, data = max(scenario.sites.items(), key=lambda each: len(each[1].labels))
        rows = min(len(data.labels), _BATCHES * study.training.batch_size)
        model = random_weights(study)
        for count in (min(rows, study.training.batch_size), rows):  # the first only warms torch up
            started = time.process_time()
            train(study, model, data.take(np.arange(count)), site, 1)
        per_row, real = (time.process_time() - started) / rows, scenario.study.training
        epochs = real.rounds * real.local_epochs * real.site_fraction
        return cls(
            training=per_row * epochs * sum(scenario.rows.values()),
            scoring=per_row * _SCORING_COST * len(scenario.test.labels),
        )
