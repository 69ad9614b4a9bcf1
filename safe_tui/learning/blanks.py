"""Keeps a blank cell from being read as a risk.

A category's inputs carry a part of the model's intercept. If no training row had the column
blank, a blank one loses that part, and meets a weight that is still random. So the weights of
blanks start at 0, and training blanks categories at random, which teaches the model that a blank
is any patient's.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from safe_tui.data import Dataset
from safe_tui.models.tensors import Tensors
from safe_tui.study.schema import Feature, TableSchema
from safe_tui.study.settings import Study
from safe_tui.trust.draws import Draws

RATE = 0.25
"""Of the rows that have each category blank. At less, a small site learns the blank too slowly."""
PRIVATE_RATE = 0.4
"""Clipped gradients learn more slowly still."""

Inputs = NDArray[np.float32]
Augment = Callable[[Inputs], Inputs]


def unchanged(batch: Inputs) -> Inputs:
    return batch


class Blanker:
    """Blanks the categories of a site's batches."""

    def __init__(self, study: Study, data: Dataset, rng: np.random.Generator | Draws) -> None:
        spans = [span for feature, span in _spans(study) if feature.kind == "category"]
        self._rng = rng
        self._flags = np.array([span.stop - 1 for span in spans], np.intp)
        self._places = np.array([at for span in spans for at in range(span.start, span.stop)])
        self._widths = [span.stop - span.start for span in spans]
        self._rates = np.full(len(spans), PRIVATE_RATE)
        if spans and study.privacy.epsilon is None:  # no budget covers a look at the rows
            # Real blanks count towards the rate, so that what they mean is not drowned out.
            real = data.inputs[:][:, self._flags].mean(axis=0).clip(max=RATE)
            self._rates = (RATE - real) / (1 - real)

    def apply(self, batch: Inputs) -> Inputs:
        if not self._widths:
            return batch
        chosen = self._rng.random((len(batch), len(self._widths))) < self._rates
        batch = batch.copy()
        batch[:, self._places] *= ~chosen.repeat(self._widths, axis=1)
        batch[:, self._flags] += chosen
        return batch


def with_neutral_blanks(study: Study, weights: Tensors) -> Tensors:
    if not (flags := [span.stop - 1 for _, span in _spans(study)]):
        return weights
    layer = weights[name := study.architecture.input_weights].copy()
    layer[:, flags] = 0
    return {**weights, name: layer}


def unknown_as_blank(study: Study, inputs: Inputs) -> None:
    """A category that the study lacks sets no input, which training may never have seen."""
    for feature, span in _spans(study):
        if feature.kind == "category":
            inputs[~inputs[:, span].any(axis=1), span.stop - 1] = 1


def untrained_blanks(
    study: Study, model: Tensors, first: Tensors, inputs: Inputs
) -> dict[str, int]:
    """For a model that was trained without this: the columns whose blanks would mislead it.

    Each has its count of such rows. `first` holds the random weights that it started from.
    """
    now, then = (
        each[study.architecture.input_weights].astype(np.float64) for each in (model, first)
    )
    # Weight decay only shrinks a weight, so whatever lies in another direction was learnt.
    learnt = np.linalg.norm(now - then * (now * then).sum(axis=0) / (then**2).sum(axis=0), axis=0)
    is_noised, found = study.privacy.epsilon is not None, {}
    for feature, span in _spans(study):
        flag = span.stop - 1
        if feature.kind == "category":
            # Noise moves every weight, so it hides whether a blank was ever seen.
            is_untrained = is_noised or learnt[flag] <= learnt[span].max() / 20
        else:
            size = np.linalg.norm(now[:, flag])
            is_untrained = learnt[flag] <= size / 1000 and size > 0.05
        if is_untrained and (rows := np.count_nonzero(inputs[:, flag])):
            found[feature.name] = int(rows)
    return found


def _spans(study: Study) -> Iterator[tuple[Feature, slice]]:
    """Each column's inputs. The last of them says that it is blank."""
    at = 0
    for feature in study.data.features if isinstance(study.data, TableSchema) else ():
        yield feature, slice(at, at := at + feature.width)
