"""Applies models and heads to rows, and scores what they predict."""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray

from safe_tui.data import Dataset, Rows
from safe_tui.findings import Doubt, Finding
from safe_tui.learning import blanks
from safe_tui.learning.networks import CPU, features, random_weights
from safe_tui.models import tensors
from safe_tui.models.heads import logits, own_head
from safe_tui.models.tensors import Tensors
from safe_tui.outcomes import Scores, outcome_of
from safe_tui.outcomes.outcome import Output
from safe_tui.study.settings import Study
from safe_tui.text import counted, listing
from safe_tui.trust.signing import sha256


def predict(
    study: Study, model: Tensors, inputs: Rows, fast_on: torch.device | None = None
) -> Output:
    """`fast_on` is that of `features`."""
    rows = features(study, model, inputs, fast_on)
    return outcome_of(study.data).predict(logits(own_head(model), rows))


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
) -> NDArray[np.float32]:
    """What each head predicts from the model's features, as (heads, rows, width)."""
    rows, outcome = features(study, model, inputs, for_head=True), outcome_of(study.data)
    return np.stack([outcome.predict(logits(head, rows)).astype(np.float32) for head in heads])


def score_head(study: Study, model: Tensors, head: Tensors, test_set: Dataset) -> Scores:
    (output,) = head_outputs(study, model, [head], test_set.inputs)
    return outcome_of(study.data).score(output.astype(np.float64), test_set.labels)


def score_model(study: Study, model: Tensors, test_set: Dataset) -> Scores:
    return outcome_of(study.data).score(predict_to_score(study, model, test_set), test_set.labels)


def predict_to_score(study: Study, model: Tensors, test_set: Dataset) -> Output:
    """As exact as it must be for an auditor's machine to find the same scores."""
    output = predict(study, model, test_set.inputs, CPU)
    if study.data.kind == "image":
        # Double precision takes up to ten times as long, so only the rows that need it get it.
        outcome = outcome_of(study.data)
        close = np.flatnonzero(outcome.close_calls(output, test_set.labels, study.report))
        output[close] = predict(study, model, test_set.take(close).inputs)
    return output
