"""Makes a study's game. The coordinator and the audit both use this one definition."""

from collections.abc import Mapping

from safe_tui.data import Dataset
from safe_tui.federation.state import Answer
from safe_tui.federation.tensors import TensorStore
from safe_tui.learning.scoring import predict_with_heads
from safe_tui.study.settings import Study
from safe_tui.valuation import Game


def make_game(
    study: Study, store: TensorStore, model: str, heads: Mapping[str, Answer], test_set: Dataset
) -> Game:
    coefficients = (store.load(head.upload.plaintext) for head in heads.values())
    probabilities = predict_with_heads(study, store.load(model), coefficients, test_set.inputs)
    return Game(probabilities, test_set.labels, sites=list(heads), groups=test_set.groups)
