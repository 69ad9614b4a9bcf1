"""The paper's head: a regression on the global model's features."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from safe_tui.data import Dataset
from safe_tui.learning.devices import choose_device
from safe_tui.learning.exact_head import fit_exactly
from safe_tui.learning.likelihoods import Floats, likelihood_of
from safe_tui.learning.networks import features
from safe_tui.learning.private import accounting
from safe_tui.learning.private import head as private_head
from safe_tui.learning.private.blind_head import fit_private_head
from safe_tui.models.heads import as_head
from safe_tui.models.tensors import Tensors
from safe_tui.outcomes import outcome_of
from safe_tui.study.seeds import seed_for
from safe_tui.study.settings import Study
from safe_tui.trust.draws import Draws
from safe_tui.valuation.metrics import METRICS


def fit_head(
    study: Study,
    parent: Tensors,
    data: Dataset,
    site: str,
    round_number: int,
    key: bytes | None = None,
) -> Tensors:
    """The paper's head, with a row for every class of the study, whichever the site has."""
    likelihood, settings = likelihood_of(study.data), study.heads
    if study.privacy.epsilon is not None and accounting.has_full_batch_head(study):
        return fit_private_head(study, parent, data, key)
    rows = features(study, parent, data.inputs, choose_device(study.training.device))
    if study.privacy.epsilon is not None:
        return private_head.fit(study, rows, data, Draws(key))
    l1_ratio = settings.l1_ratio if settings.solver == "saga" else 0.0
    if likelihood.has_one_score or study.architecture.is_regression:
        # scikit-learn has no such loss, and its solvers stall at a regression's far outliers.
        weight, bias = fit_exactly(
            likelihood,
            rows,
            data.labels,
            l1=l1_ratio / settings.inverse_penalty,
            l2=(1 - l1_ratio) / settings.inverse_penalty,
            iterations=settings.max_iterations,
        )
    else:
        seed = seed_for(study, "head", site, round_number)
        weight, bias = _logistic(study, rows, data, l1_ratio, seed)
    if METRICS[study.valuation.metric].weighs_classes_equally:
        # This metric weighs classes equally, so the site's own prevalence is taken out.
        counts = np.bincount(data.labels, minlength=likelihood.width) + 1
        bias = bias - np.log(counts / counts.sum())
    return as_head(weight, bias)


def _logistic(
    study: Study, rows: Floats, data: Dataset, l1_ratio: float, seed: int
) -> tuple[Floats, Floats]:
    classes, settings = outcome_of(study.data).width, study.heads
    regression = LogisticRegression(
        solver=settings.solver,
        l1_ratio=l1_ratio,
        C=settings.inverse_penalty,
        max_iter=settings.max_iterations,
        random_state=seed,
    )
    with warnings.catch_warnings():
        # A class with no rows has no finite optimum, so stopping at the limit is the normal case.
        warnings.simplefilter("ignore", ConvergenceWarning)
        # One weightless row for each class makes scikit-learn count them all.
        regression.fit(
            np.vstack([rows, np.zeros((classes, rows.shape[1]))]),
            np.concatenate([data.labels, np.arange(classes)]),
            sample_weight=np.concatenate([np.ones(len(rows)), np.zeros(classes)]),
        )
    weight, bias = regression.coef_, regression.intercept_
    if classes == 2:  # a sigmoid of z is a softmax of (-z/2, z/2)
        weight, bias = np.vstack([-weight, weight]) / 2, np.concatenate([-bias, bias]) / 2
    return weight, bias
