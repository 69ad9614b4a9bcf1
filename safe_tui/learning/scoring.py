"""Applies models and heads to rows, and scores what they predict."""

import numpy as np
from numpy.typing import NDArray

from safe_tui.data import Dataset, Rows
from safe_tui.federation.games import Lineup, ensemble_scores
from safe_tui.federation.heads import own_head, probabilities
from safe_tui.federation.statements import Scores
from safe_tui.federation.tensors import Tensors
from safe_tui.learning.networks import features
from safe_tui.study.settings import Study
from safe_tui.valuation import Game


def predict(
    study: Study, model: Tensors, inputs: Rows, *, exact: bool = True
) -> NDArray[np.float64]:
    """The model's probabilities, as (rows, classes). `exact` is that of `features`."""
    return probabilities(own_head(model), features(study, model, inputs, exact=exact))


def make_game(lineup: Lineup, test_set: Dataset) -> Game:
    """What each site's head says about each row of the test set."""
    rows = features(lineup.study, lineup.model, test_set.inputs)
    said = [probabilities(head, rows).astype(np.float32) for head in lineup.heads.values()]
    return lineup.game(np.stack(said), test_set.labels, test_set.groups)


def score_model(study: Study, model: Tensors, test_set: Dataset) -> Scores:
    """Scored as a game of one, so that a model and an ensemble are measured alike."""
    return ensemble_scores(Game(predict(study, model, test_set.inputs)[None], test_set.labels))
