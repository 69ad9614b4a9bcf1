"""Applies models and heads to rows, and scores what they predict."""

import numpy as np
import torch
from numpy.typing import NDArray

from safe_tui.data import Dataset, Rows
from safe_tui.data.findings import Doubt, Finding
from safe_tui.federation.coefficients import tensors
from safe_tui.federation.coefficients.games import Lineup, ensemble_scores
from safe_tui.federation.coefficients.heads import own_head, probabilities
from safe_tui.federation.coefficients.tensors import Tensors
from safe_tui.federation.history.statements import Scores
from safe_tui.learning import blanks
from safe_tui.learning.devices import CPU
from safe_tui.learning.networks import features, random_weights
from safe_tui.study.settings import Study
from safe_tui.text import counted, listing
from safe_tui.trust.signing import sha256
from safe_tui.valuation import Game

_ROUNDING = 1e-4  # of a logit in single precision, with room to spare
_NEGLIGIBLE = 2e-6  # of AUROC: well within what the audit allows
_SINGLE = 2**-22  # a game's probabilities are rounded to single precision too


def predict(
    study: Study, model: Tensors, inputs: Rows, fast_on: torch.device | None = None
) -> NDArray[np.float64]:
    """The model's probabilities, as (rows, classes). `fast_on` is that of `features`."""
    return probabilities(own_head(model), features(study, model, inputs, fast_on))


def prepare_blanks(
    study: Study, model: Tensors, first_digest: str | None, inputs: Rows
) -> list[Finding]:
    """Make new rows' blanks harmless, or say where the model is too old for that."""
    if not isinstance(inputs, np.ndarray):
        return []
    blanks.unknown_as_blank(study, inputs)
    seeded = random_weights(study)
    tensors.check(model, tensors.layout_of(seeded))
    if first_digest == sha256(tensors.encode(blanks.with_neutral_blanks(study, seeded))):
        return []
    found = blanks.untrained_blanks(study, model, seeded, inputs)
    columns = listing((f"{name} ({counted(rows, 'row')})" for name, rows in found.items()), 30)
    cause = (
        f"This model may never have been trained on a blank or an unknown category in {columns}, "
        "and would read it as a risk."
    )
    remedy = "Fill those cells in, or train the model again with this release."
    return [Finding.doubt(Doubt.UNTRAINED_BLANKS, cause, remedy)] if found else []


def make_game(lineup: Lineup, test_set: Dataset) -> Game:
    """What each site's head says about each row of the test set."""
    rows = features(lineup.study, lineup.model, test_set.inputs)
    said = [probabilities(head, rows).astype(np.float32) for head in lineup.heads.values()]
    return lineup.game(np.stack(said), test_set.labels, test_set.groups)


def score_model(study: Study, model: Tensors, test_set: Dataset) -> Scores:
    return ensemble_scores(game_of_one(study, model, test_set))


def game_of_one(study: Study, model: Tensors, test_set: Dataset) -> Game:
    """A model as the only player, so that a model and an ensemble are measured alike."""
    said = predict(study, model, test_set.inputs, CPU)
    if study.data.kind == "image":
        # Double precision takes up to ten times as long, so only the rows that need it get it.
        close = np.flatnonzero(_close_calls(said, test_set.labels))
        said[close] = predict(study, model, test_set.take(close).inputs)
    return Game(said[None], test_set.labels)


def _close_calls(said: NDArray[np.float64], labels: NDArray[np.int64]) -> NDArray[np.bool_]:
    """The rows whose class, or whose rank against a row of another class, rounding could change."""
    second, first = np.sort(said, axis=1)[:, -2:].T
    close: NDArray[np.bool_] = first - second < _ROUNDING
    for code, column in enumerate(said.T):
        slack = _ROUNDING * column * (1 - column) + _SINGLE * column
        for side in (labels == code, labels != code):
            rivals = np.sort(column[~side])
            low = np.searchsorted(rivals, (column - slack)[side], "left")
            ties = np.searchsorted(rivals, (column + slack)[side], "right") - low
            if ties.sum() > _NEGLIGIBLE * len(ties) * len(rivals):
                close[side] |= ties > 0
    return close
