"""A logistic regression on blind features that is differentially private for each patient.

It is noisy gradient descent on full batches (Bassily et al. 2014). Only `NoisedSums` holds the
rows, so the rest is post-processing. The constants were chosen with benchmarks/paper.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from safe_tui.data import Dataset, Rows
from safe_tui.learning.private import accounting
from safe_tui.models.fixed_point import WEIGHTS
from safe_tui.models.tensors import Tensors
from safe_tui.outcomes import outcome_of
from safe_tui.study.settings import Study
from safe_tui.trust.draws import Draws
from safe_tui.valuation.metrics import METRICS

if TYPE_CHECKING:  # an audit reads `logit_noise`, and must not need torch for it
    from safe_tui.learning.private.sums import NoisedSums

Floats = NDArray[np.float64]
Labels = NDArray[np.int64]

# Shares of the budget. The descent gets what is left.
_FOR_LENGTH, _FOR_CENTRE, _FOR_PREVALENCE = Fraction(1, 50), Fraction(1, 20), Fraction(1, 20)

_PROBES = 4
_LENGTH_RANGE = 16  # a measured length is within this factor of its guess
_LENGTH_DOUBT = 0.35  # how far off a guess usually is, as a part of that range
_SHORTEST, _LONGEST = 1e-6, 1e12
_KEPT_CENTRE = 0.75
"""This much of the rows' mean stays, as a part of their spread. All that a site with nearly one
class knows is how its mean differs from the study's."""
_INTERCEPT = 0.5
"""Its input. With the kept mean, it takes up a part of each clipped gradient that would otherwise
describe the patient: run benchmarks/who_is_found.py after lowering either."""

_STEPS, _MOMENTUM = 30, 0.8
_STEP_OF_TWO, _STEP_OF_MORE = 3, 6  # among more classes, each has less of the gradient
_FULL_SIZE = 300
"""A smaller site takes shorter steps, as it takes fewer in training."""
_CLIP, _CALIBRATED_CLIP = 0.5, 1.5  # tight clipping makes a rare class seem rarer
_TEMPERATURE = 4  # as for a distilled head

# For `logit_noise` alone. They were chosen with benchmarks/valuation/noise.py.
_CURVATURE = 0.15  # of the clipped loss, times the classes
_UNMODELLED = 1.25  # for what it leaves out, such as the noise in the frame


@dataclass(frozen=True)
class _Frame:
    """Brings features to a length of about 1, so that one step length suits every model."""

    centre: Floats
    scale: float

    def apply(self, rows: Floats) -> Floats:
        """With a last column for the intercept."""
        framed = np.full((len(rows), len(self.centre) + 1), _INTERCEPT)
        framed[:, :-1] = (rows - self.centre) / self.scale
        return framed

    def undo(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """The weight and the bias that say the same of plain features."""
        weight = coefficients[:, :-1] / self.scale
        return weight, _INTERCEPT * coefficients[:, -1] - weight @ self.centre


def fit_private_head(
    study: Study, first: Tensors, data: Dataset, key: bytes | None = None
) -> Tensors:
    """The noise follows `key`, by default a new one. Each key spends the head's whole budget."""
    from safe_tui.learning.private.sums import NoisedSums

    metric = METRICS[study.valuation.metric]
    is_balanced = metric.weighs_classes_equally or study.training.class_weights == "balanced"
    # The study standardises its inputs, so noise shows how long their features will roughly be.
    probes = np.random.default_rng(0).standard_normal((_PROBES, *data.inputs.shape[1:]), np.float32)
    guess = np.linalg.norm(np.nan_to_num(_features(study, first, probes)).astype(float), axis=1)
    sums = NoisedSums(
        replace(data, inputs=_features(study, first, data.inputs)),
        accounting.head_noise(study),
        Draws(key),
    )
    frame = _measure_frame(sums, study.head_features, np.clip(guess.mean(), _SHORTEST, _LONGEST))
    clip = _CALIBRATED_CLIP if metric.needs_calibration else _CLIP
    share = sums.left - (_FOR_PREVALENCE if is_balanced else 0)
    weight, bias = frame.undo(_descend(study, sums, frame, clip, share))
    if is_balanced:
        bias -= np.log(_prevalence(study, sums, weight, bias))
    # A hostile first model could ask for weights that a coordinator would refuse.
    largest = max(abs(weight).max(), abs(bias).max())
    divisor = max(1 if metric.needs_calibration else _TEMPERATURE, 2 * largest / WEIGHTS.limit)
    head = {"weight": weight, "bias": bias}
    return {name: (each / divisor).astype(np.float32) for name, each in head.items()}


def logit_noise(study: Study, patients: Sequence[int], variances: Floats) -> Floats:
    """Roughly what noise the descent leaves in the logits of sites of these sizes.

    `variances` are the parts of the features' variance along some directions. The answer has a
    deviation for each site and direction, and a last for the intercept. The loss pulls a
    coefficient back by its curvature, so later steps undo most of the earlier ones' noise.
    Signed intervals rest on this, so a change to it or to its constants needs a new format.
    """
    is_calibrated = METRICS[study.valuation.metric].needs_calibration
    sizes, width = np.array(patients, np.float64)[:, None], outcome_of(study.data).width
    squares = np.append(variances / (1 + _KEPT_CENTRE**2), _INTERCEPT**2)
    step, curvature = _step(width, sizes), _CURVATURE / width * squares
    effect = speed = np.ones((len(sizes), len(squares)))  # of one step's noise, in steps
    variance = np.zeros_like(effect)
    for _ in range(_STEPS):
        variance += effect**2
        speed = _MOMENTUM * speed - step * curvature * effect
        effect = effect + speed
    share = 1 - 2 * _FOR_LENGTH - _FOR_CENTRE
    bound = _CALIBRATED_CLIP if is_calibrated else _CLIP / _TEMPERATURE
    deviation = bound * accounting.head_noise(study) / math.sqrt(share / _STEPS) / sizes
    return np.asarray(_UNMODELLED * deviation * step * np.sqrt(variance * squares))


def _step(width: int, patients: Floats | int) -> Floats:
    longest = _STEP_OF_TWO if width == 2 else _STEP_OF_MORE
    return np.asarray(longest * np.minimum(1, patients / _FULL_SIZE))


def _features(study: Study, first: Tensors, inputs: Rows) -> NDArray[np.float32]:
    from safe_tui.learning.networks import choose_device, fill_features

    found = np.empty((len(inputs), study.head_features), np.float32)
    fill_features(found, study, first, inputs, choose_device(study.training.device), for_head=True)
    return found


def _measure_frame(sums: "NoisedSums", width: int, guess: float) -> _Frame:
    length = _typical_distance(sums, np.zeros(width), guess)
    (mean,) = sums.mean(lambda rows, _: (np.ones((len(rows), 1)), rows), length, _FOR_CENTRE)
    # James and Stein's estimate: at a small site, most of the noised mean is noise.
    mean *= 1 - _part(width * sums.deviation(length, _FOR_CENTRE) ** 2, mean @ mean)
    spread = _typical_distance(sums, mean, math.sqrt(max(length**2 - mean @ mean, length**2 / 16)))
    kept = _part(_KEPT_CENTRE * spread, math.sqrt(mean @ mean)) * mean
    return _Frame(mean - kept, math.sqrt(spread**2 + kept @ kept))


def _part(some: float, whole: float) -> float:
    return some / whole if some < whole else 1.0


def _typical_distance(sums: "NoisedSums", point: Floats, guess: float) -> float:
    """The rows' geometric mean distance from a point. The more noise, the nearer to the guess."""

    def places(rows: Floats, _: Labels) -> tuple[Floats, Floats]:
        distances = np.linalg.norm(rows - point, axis=1, keepdims=True)
        return np.log(distances / guess) / math.log(_LENGTH_RANGE), np.ones((len(rows), 1))

    place = sums.mean(places, 1, _FOR_LENGTH).item()
    place /= 1 + (sums.deviation(1, _FOR_LENGTH) / _LENGTH_DOUBT) ** 2
    return float(guess * _LENGTH_RANGE ** np.clip(place, -1, 1))


def _descend(
    study: Study, sums: "NoisedSums", frame: _Frame, clip: float, share: Fraction
) -> Floats:
    outcome = outcome_of(study.data)

    def gradients(coefficients: Floats, rows: Floats, labels: Labels) -> tuple[Floats, Floats]:
        framed = frame.apply(rows)
        errors = outcome.predict(framed @ coefficients.T)
        errors[np.arange(len(rows)), labels] -= 1
        weights = outcome.row_weights(labels, study.training, at_most_one=True)
        return errors * weights[:, None], framed

    step = _step(outcome.width, sums.patients)
    coefficients = speed = np.zeros((outcome.width, len(frame.centre) + 1))
    for _ in range(_STEPS):
        gradient = sums.mean(partial(gradients, coefficients), clip, share / _STEPS)
        speed = _MOMENTUM * speed + gradient
        coefficients = coefficients - step * speed
    return coefficients


def _prevalence(study: Study, sums: "NoisedSums", weight: Floats, bias: Floats) -> Floats:
    """The classes' shares as the head has learnt them, which clipping and class weights skew."""
    predict = outcome_of(study.data).predict
    (found,) = sums.mean(
        lambda rows, _: (np.ones((len(rows), 1)), predict(rows @ weight.T + bias)),
        1,
        _FOR_PREVALENCE,
    )
    return np.asarray(np.maximum(found, sums.deviation(1, _FOR_PREVALENCE)))
