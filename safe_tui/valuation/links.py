"""For each outcome, the way between what a head says and the scores that are linear in a row."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.valuation.limits import Outcome

Floats = NDArray[Any]  # of any precision, which is kept


class Link(ABC):
    """Outputs and scores are (..., width), and coefficients are (..., width, features)."""

    @abstractmethod
    def scores(self, outputs: Floats, floor: float) -> Floats:
        """No probability counts for less than `floor`."""

    @abstractmethod
    def outputs(self, scores: Floats) -> Floats: ...

    def coefficients(self, heads: Floats) -> Floats:
        """Those that give the scores, from the weights of the heads."""
        return heads


class Softmax(Link):
    """Adding one number to every class changes no prediction, so the scores are centred."""

    def scores(self, outputs: Floats, floor: float) -> Floats:
        logits = np.log(np.maximum(outputs, floor))
        return np.asarray(logits - logits.mean(axis=-1, keepdims=True))

    def outputs(self, scores: Floats) -> Floats:
        odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=-1, keepdims=True))

    def coefficients(self, heads: Floats) -> Floats:
        return heads if heads.shape[-2] == 1 else heads - heads.mean(axis=-2, keepdims=True)


class Identity(Link):
    def scores(self, outputs: Floats, floor: float) -> Floats:
        return outputs

    def outputs(self, scores: Floats) -> Floats:
        return scores


class LogHazard(Link):
    """The one score is the log of the cumulative hazard."""

    def scores(self, outputs: Floats, floor: float) -> Floats:
        free, risk = np.maximum(outputs[..., :1], floor), np.maximum(outputs[..., 1:], floor)
        # The smaller of the two probabilities has more digits.
        hazards = np.where(risk < 0.5, -np.log1p(-np.minimum(risk, 0.5)), -np.log(free))
        return np.asarray(np.log(hazards))

    def outputs(self, scores: Floats) -> Floats:
        hazards = np.exp(np.minimum(scores, 10))
        return np.concatenate([np.exp(-hazards), -np.expm1(-hazards)], axis=-1)

    def coefficients(self, heads: Floats) -> Floats:
        """A proportional head repeats one row for every horizon."""
        return np.asarray(heads.mean(axis=-2, keepdims=True))


LINKS: Mapping[Outcome, Link] = {"class": Softmax(), "number": Identity(), "survival": LogHazard()}
