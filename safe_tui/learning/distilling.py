"""A head that mimics the model which its site would have trained alone.

A head that is fitted to labels borrows all that the other sites taught the global model, so a
small site looks almost as good as a large one. This head is taught only what the site's own
rows can teach in the study's rounds.
"""

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import Ridge

from safe_tui.data import Dataset
from safe_tui.learning import OnBatch
from safe_tui.learning.devices import choose_device
from safe_tui.learning.exact_head import fit_exactly
from safe_tui.learning.likelihoods import Floats, likelihood_of, one_score_of
from safe_tui.learning.networks import features
from safe_tui.learning.training import train
from safe_tui.models.heads import as_head, logits, own_head
from safe_tui.models.tensors import Tensors
from safe_tui.outcomes import outcome_of
from safe_tui.study.seeds import seed_for
from safe_tui.study.settings import Study
from safe_tui.valuation.metrics import METRICS

PENALTY = 1e-3
"""Of the ridge regression, as a part of the features' mean variance."""
TEMPERATURE = 4
"""A mean of softened probabilities acts like a mean of logits, which is nearer to FedAvg."""
RESTORED = 0.5
"""The part of the variance that the regression misses which is put back. What the global features
cannot express is mostly the site's mistakes, so a clean fit would flatter wrong labels."""
_BLIND = 0.01, 0
"""The penalty and the part put back, for a blind head."""
_LEAST_RIDGE = 1.0
"""On the summed loss. Without any, a small site's own regression may have no finite optimum."""
_NOTHING = 1e-20
_LEAST_VARIANCE = 1e-3  # features that hardly vary must not get huge weights


def distil_head(
    study: Study, first: Tensors, base: Tensors, data: Dataset, site: str, on_batch: OnBatch
) -> Tensors:
    if study.architecture.is_regression:
        # The regression that the site would fit alone is a head already.
        inputs, ridge = np.asarray(data.inputs[:], np.float64), study.model.ridge
        weight, bias = fit_exactly(
            likelihood_of(study.data), inputs, data.labels, l2=_LEAST_RIDGE + ridge * len(inputs)
        )
        return as_head(weight, bias - _prevalence(study, data), _temperature(study))
    device = choose_device(study.training.device)
    alone = train_alone(study, first, data, site, on_batch)
    taught = logits(own_head(alone), features(study, alone, data.inputs, device))
    taught = (taught - _prevalence(study, data)) / _temperature(study)
    rows = features(study, base, data.inputs, device, for_head=True)
    seed = seed_for(study, "head", site, study.training.rounds)
    settings = _BLIND if study.has_blind_heads else (PENALTY, RESTORED)
    if not (likelihood := one_score_of(study.data)):
        return mimic(rows, taught, seed, *settings)
    if not (np.isfinite(rows).all() and np.isfinite(taught).all()):
        return as_head(np.zeros((1, rows.shape[1])), likelihood.first_bias())
    score = likelihood.score(taught)
    weight, bias = _follow(rows, score, seed, *settings)
    return as_head(weight, bias + (taught - score).mean(axis=0))


def _prevalence(study: Study, data: Dataset) -> Floats:
    """What the model learnt of it, in logits, where the metric wants that taken out."""
    outcome = outcome_of(study.data)
    if not METRICS[study.valuation.metric].weighs_classes_equally:
        return np.zeros(outcome.width)
    weights = outcome.row_weights(data.labels, study.training)
    learnt = np.bincount(data.labels, weights, minlength=outcome.width) + 1
    return np.asarray(np.log(learnt / learnt.sum()))


def _temperature(study: Study) -> float:
    """A head is not softened where the metric would punish that."""
    is_calibrated = METRICS[study.valuation.metric].needs_calibration
    return 1 if is_calibrated or one_score_of(study.data) else TEMPERATURE


def train_alone(
    study: Study, first: Tensors, data: Dataset, site: str, on_batch: OnBatch
) -> Tensors:
    """The study's model, had this site been the only one. It never leaves the site."""
    model, rounds = first, study.training.rounds
    for before in range(rounds):

        def in_all(done: int, steps: int, loss: float, before: int = before) -> None:
            on_batch(before * steps + done, rounds * steps, loss)

        model = {**model, **train(study, model, data, site, before + 1, in_all)}
    return model


def mimic(
    rows: NDArray[np.float64],
    taught: NDArray[np.float64],
    seed: int,
    penalty: float = PENALTY,
    restored: float = RESTORED,
) -> Tensors:
    """A head whose logits on these features follow those taught, by least squares."""
    if not (np.isfinite(rows).all() and np.isfinite(taught).all()):
        # A model has diverged. This head says nothing, which is all that such a model knows.
        rows, taught = np.zeros(rows.shape), np.zeros(taught.shape)
    taught = taught - taught.mean(axis=1, keepdims=True)
    return as_head(*_follow(rows, taught, seed, penalty, restored))


def _follow(
    rows: Floats, taught: Floats, seed: int, penalty: float, restored: float
) -> tuple[Floats, Floats]:
    alpha = penalty * len(rows) * max(rows.var(axis=0).mean(), _LEAST_VARIANCE)
    fitted = Ridge(alpha, solver="cholesky").fit(rows, taught)
    missed = taught - fitted.predict(rows).reshape(taught.shape)
    # With a random sign for each row, what was missed becomes errors that a head can make.
    signs = np.where(np.random.default_rng(seed).random((len(rows), 1)) < 0.5, -1, 1)
    errors = Ridge(alpha, solver="cholesky").fit(rows, signs * missed)
    made = np.square(errors.predict(rows)).sum()
    scale = np.sqrt(restored * np.square(missed).sum() / made) if made > _NOTHING else 0
    weight = fitted.coef_ + scale * errors.coef_
    return weight.reshape(-1, rows.shape[1]), fitted.intercept_ + scale * errors.intercept_
