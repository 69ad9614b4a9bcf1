"""Flags a round that wrecks the test score. It needs no update, so it works in every mode."""

from collections.abc import Sequence

from safe_tui.federation.statements import Scores

_ACCURACY_FALL = 0.2
_AUROC_FALL = 0.1
_BACKWARDS = 0.4
"""Below this AUROC a model ranks rows the wrong way round, which is no slow start."""


def wrecked(scores: Sequence[Scores]) -> list[int]:
    """The rounds, from 1, whose model is far worse than the best one before it, or than chance."""
    flagged, best_accuracy, best_auroc = [], 0.0, 0.0
    for number, each in enumerate(scores, 1):
        auroc = best_auroc if each.auroc is None else each.auroc
        if (
            best_accuracy - each.accuracy > _ACCURACY_FALL
            or best_auroc - auroc > _AUROC_FALL
            or (each.auroc is not None and auroc < _BACKWARDS)
        ):
            flagged.append(number)
        best_accuracy, best_auroc = max(best_accuracy, each.accuracy), max(best_auroc, auroc)
    return flagged
