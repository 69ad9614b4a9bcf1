"""Applies models and heads to rows, and scores what they predict."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from safe_tui.federation.heads import own_head, probabilities
from safe_tui.federation.statements import Scores
from safe_tui.federation.tensors import Tensors
from safe_tui.learning.networks import features
from safe_tui.study.settings import Study
from safe_tui.valuation import Game
from safe_tui.valuation import score as score_coalition


def predict(study: Study, model: Tensors, inputs: NDArray[Any]) -> NDArray[np.float64]:
    """The model's probabilities, as (rows, classes)."""
    return probabilities(own_head(model), features(study, model, inputs))


def predict_with_heads(
    study: Study, model: Tensors, heads: Iterable[Tensors], inputs: NDArray[Any]
) -> NDArray[np.float32]:
    """Each head's probabilities, as (heads, rows, classes)."""
    rows = features(study, model, inputs)
    return np.stack([probabilities(head, rows).astype(np.float32) for head in heads])


def score(predicted: NDArray[Any], labels: NDArray[np.int64]) -> Scores:
    """AUROC is the mean of one class against the rest, over the classes that have rows."""
    present = np.unique(labels)
    aurocs = [roc_auc_score(labels == c, predicted[:, c]) for c in present if len(present) > 1]
    return Scores(
        accuracy=float(np.mean(predicted.argmax(axis=1) == labels)),
        auroc=float(np.mean(aurocs)) if aurocs else None,
    )


def score_ensemble(game: Game) -> Scores:
    """The scores of all sites together, by the game's own integer rules."""
    varied = len(np.unique(game.labels)) > 1
    return Scores(
        accuracy=score_coalition(game, metric="accuracy"),
        auroc=score_coalition(game, metric="auroc") if varied else None,
    )
