"""Applies models and heads to rows, and scores what they predict."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from safe_tui.data import Dataset, Rows
from safe_tui.findings import Doubt, Finding
from safe_tui.learning import blanks
from safe_tui.learning.devices import CPU
from safe_tui.learning.networks import feature_batches, features, random_weights
from safe_tui.models import tensors
from safe_tui.models.heads import logits, own_head
from safe_tui.models.tensors import Tensors
from safe_tui.outcomes import Scores, outcome_of
from safe_tui.outcomes.outcome import Output
from safe_tui.study.settings import Study
from safe_tui.text import counted, listing
from safe_tui.trust.signing import sha256

LOGIT_TOLERANCE = 1e-3
"""Between two machines' logits for one image, in single precision, with room to spare."""


def predict(
    study: Study, model: Tensors, inputs: Rows, fast_on: torch.device | None = None
) -> Output:
    """`fast_on` is that of `features`."""
    (found,) = _logits(study, model, [own_head(model)], inputs, fast_on)
    return outcome_of(study.data).predict(found)


def _logits(
    study: Study,
    model: Tensors,
    heads: Sequence[Tensors],
    inputs: Rows,
    fast_on: torch.device | None = None,
    *,
    for_head: bool = False,
) -> Iterator[NDArray[np.float64]]:
    """Of each head."""
    if not study.scores_in_single_precision or not len(inputs):
        rows = features(study, model, inputs, fast_on, for_head=for_head)
        return (logits(head, rows) for head in heads)
    weights, biases = (np.stack([head[name] for head in heads]) for name in ("weight", "bias"))
    # One array: small ones that outlive their batches would keep the freed memory from reuse.
    found, at = np.empty((len(heads), len(inputs), biases.shape[1])), 0
    for part in feature_batches(study, model, inputs, fast_on, for_head=for_head):
        # Not through BLAS, whose idle threads would spin on the cores that torch is using.
        products = np.einsum("rf,hof->hro", part, weights, dtype=np.float64)
        found[:, at : (at := at + len(part))] = products + biases[:, None]
    return iter(found)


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


def head_outputs(
    study: Study, model: Tensors, heads: Iterable[Tensors], inputs: Rows
) -> NDArray[np.float64]:
    """What each head predicts from the model's features, as (heads, rows, width)."""
    found = _logits(study, model, list(heads), inputs, for_head=True)
    return np.stack([outcome_of(study.data).predict(each) for each in found])


def score_head(study: Study, model: Tensors, head: Tensors, test_set: Dataset) -> Scores:
    (output,) = head_outputs(study, model, [head], test_set.inputs)
    return outcome_of(study.data).score(output, test_set.labels)


def score_model(study: Study, model: Tensors, test_set: Dataset) -> Scores:
    return outcome_of(study.data).score(predict_to_score(study, model, test_set), test_set.labels)


def predict_to_score(study: Study, model: Tensors, test_set: Dataset) -> Output:
    """Unless the study scores in single precision, any machine finds the same scores from it."""
    if study.scores_in_single_precision:
        return predict(study, model, test_set.inputs)
    output = predict(study, model, test_set.inputs, CPU)
    if study.data.kind == "image":
        # Double precision takes up to ten times as long, so only the rows that need it get it.
        outcome = outcome_of(study.data)
        close = np.flatnonzero(outcome.close_calls(output, test_set.labels, study.report))
        output[close] = predict(study, model, test_set.take(close).inputs)
    return output


def plausible_outputs(study: Study, model: Tensors, test_set: Dataset) -> list[Output]:
    """`predict_to_score`. In single precision, then the best and the worst of another machine.

    In those, each logit has moved by its tolerance, towards the row's target or away from it.
    """
    if not study.scores_in_single_precision:
        return [predict_to_score(study, model, test_set)]
    (found,) = _logits(study, model, [own_head(model)], test_set.inputs)
    outcome, moved = outcome_of(study.data), torch.tensor(found, requires_grad=True)
    loss = outcome.losses(moved, torch.tensor(test_set.labels)).sum()
    worse = LOGIT_TOLERANCE * torch.autograd.grad(loss, moved)[0].sign().numpy()
    return [outcome.predict(each) for each in (found, found - worse, found + worse)]
