"""A head without noise, by penalised maximum likelihood, for any outcome and any size of inputs."""

import numpy as np
from scipy.optimize import minimize

from safe_tui.learning.likelihoods import Floats, Likelihood
from safe_tui.outcomes.outcome import Targets

_BIAS_PENALTY = 0.1  # so that a class or an interval with no event still has a finite bias


def fit_exactly(
    likelihood: Likelihood,
    rows: Floats,
    targets: Targets,
    *,
    l2: float,
    l1: float = 0,
    iterations: int = 500,
) -> tuple[Floats, Floats]:
    """The weight and the bias with the least summed loss plus l1 |w| + l2 w^2 / 2."""
    count, width = rows.shape
    scores = 1 if likelihood.has_one_score else likelihood.width
    first, observed = likelihood.first_bias(), likelihood.observed(targets)
    if not np.isfinite(rows).all():
        # A model has diverged. This head says nothing, which is all that such a model knows.
        return np.zeros((scores, width)), first
    # The solver works on standardised columns, or one far outlier would set every step's length.
    centre, scale = rows.mean(axis=0), np.sqrt(rows.var(axis=0) + (l1 + l2) / count)
    standard = (rows - centre) / scale

    def split(point: Floats) -> tuple[Floats, Floats, Floats]:
        """A weight is a positive part less a negative one, which makes the L1 penalty smooth."""
        positive, negative = point[: -len(first)].reshape(2, scores, width)
        return positive - negative, positive + negative, point[-len(first) :]

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        weight, size, shift = split(point)
        logits = standard @ weight.T + first + shift
        errors = likelihood.expected(logits, targets) - observed
        by_score = errors.sum(axis=1, keepdims=True) if likelihood.has_one_score else errors
        pull = by_score.T @ standard + l2 * weight / scale**2
        penalty = (l1 * size / scale + l2 * (weight / scale) ** 2 / 2).sum()
        loss = likelihood.losses(logits, targets).sum() + _BIAS_PENALTY * shift @ shift / 2
        parts = l1 / scale + pull, l1 / scale - pull, errors.sum(axis=0) + _BIAS_PENALTY * shift
        return (loss + penalty) / count, np.concatenate(parts, axis=None) / count

    bounds = [(0, np.inf)] * (2 * scores * width) + [(-np.inf, np.inf)] * len(first)
    found = minimize(
        loss_and_gradient,
        np.zeros(len(bounds)),
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options={"maxiter": iterations, "ftol": 1e-12, "gtol": 1e-8},
    )
    weight, _, shift = split(found.x)
    return weight / scale, first + shift - (weight / scale) @ centre
