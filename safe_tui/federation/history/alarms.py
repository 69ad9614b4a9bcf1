"""Flags a round that wrecks the test score. It needs no update, so it works in every mode."""

from dataclasses import dataclass

from safe_tui.federation.history.statements import Scores

_ACCURACY_FALL = 0.2
_AUROC_FALL = 0.1
_BACKWARDS = 0.4
"""Below this AUROC a model ranks rows the wrong way round, which is no slow start."""
_CHANCE = 0.55
"""A model that is held down from the first round never falls, so the last must beat this."""


@dataclass
class Alarm:
    best_accuracy: float = 0
    best_auroc: float = 0

    def rings(self, scores: Scores, *, is_last: bool) -> bool:
        """Take the next round: is it far worse than the best before it, or than chance?"""
        self.best_accuracy = max(self.best_accuracy, scores.accuracy)
        self.best_auroc = max(self.best_auroc, scores.auroc or 0)
        floor = max(self.best_auroc - _AUROC_FALL, _CHANCE if is_last else _BACKWARDS)
        ranks_badly = scores.auroc is not None and scores.auroc < floor
        return ranks_badly or scores.accuracy < self.best_accuracy - _ACCURACY_FALL
