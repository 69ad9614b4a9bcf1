"""The Brier score in closed form.

With residuals r, a coalition's squared error is |sum of r|^2 over its squared weight. That is
linear in the products r_i . r_j, so the values are too, at any number of sites.
"""

from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.valuation.engines import job
from safe_tui.valuation.players import ONE
from safe_tui.valuation.scoring import Brier, Number


class BrierForm(job.Job):
    method = "closed-form"
    unit = "rows"

    def __init__(self, scorer: Brier) -> None:
        self.scorer, players = scorer, scorer.players
        self.units = [players.n_rows]
        self.seconds = [players.votes.size * 2e-8 + players.weighted * 2e-7 * len(players) ** 3]
        self.memory = 2 * players.votes.nbytes + 10**8

    def task(self) -> job.Task:
        return self._weighted_rows if self.scorer.players.weighted else self._products

    def solution(self, finished: job.Finished) -> job.Solution:
        scorer, n = self.scorer, len(self.scorer.players)
        scale, offset = scorer.scale / ONE**2, scorer.empty / n
        values: list[Number]
        if scorer.players.weighted:
            by_row = finished[0] * float(scale) - float(offset)
            return job.Solution(by_row.mean(axis=0).tolist(), by_row=by_row)
        own, shared = (job.join_halves(job.sum_in_halves(part)) for part in finished[0])
        errors = _equal_values(own[None], shared[None], _coefficients(n))[0]
        values = [error * scale / scorer.players.n_rows - offset for error in errors]
        rough = [float(coefficient) for coefficient in _coefficients(n)]
        by_row = _equal_values(finished[0][0] * 1.0, finished[0][1] * 1.0, rough)
        return job.Solution(values, by_row=by_row * float(scale) - float(offset))

    def _products(self, shard: int) -> NDArray[np.int64]:
        """(2, rows, players): r_i . r_i, and r_i . r_j summed over the others. Both fit int64."""
        blocks = []
        for rows in self.scorer.row_blocks():
            residuals = self.scorer.residuals(rows).astype(np.int64)
            own = np.einsum("irc,irc->ri", residuals, residuals)
            blocks.append([own, np.einsum("irc,rc->ri", residuals, residuals.sum(axis=0)) - own])
        return np.concatenate(blocks, axis=1)

    def _weighted_rows(self, shard: int) -> NDArray[np.float64]:
        shares, blocks = _weighted_shares(self.scorer.players.weights), []
        for rows in self.scorer.row_blocks():
            residuals = self.scorer.residuals(rows).transpose(1, 0, 2)
            products = residuals @ residuals.transpose(0, 2, 1)
            blocks.append(products.reshape(len(products), -1) @ shares.reshape(len(shares), -1).T)
        return np.concatenate(blocks)


def _coefficients(n: int) -> list[Fraction]:
    """What a site gets of its own square, another's square, its own product, others' product."""
    sizes = range(1, n + 1)
    own_square = sum((Fraction(1, n * k * k) for k in sizes), Fraction(0))
    own_product = sum((Fraction(k - 1, n * (n - 1) * k * k) for k in sizes[1:]), Fraction(0))
    # Each term is worth 1 / n^2 to the full ensemble, and the sites outside it share the rest.
    other_square = (Fraction(1, n * n) - own_square) / max(1, n - 1)
    other_product = (Fraction(1, n * n) - 2 * own_product) / max(1, n - 2)
    return [own_square, other_square, own_product, other_product]


def _equal_values(own: NDArray[Any], shared: NDArray[Any], coefficients: list[Any]) -> NDArray[Any]:
    own_square, other_square, own_product, other_product = coefficients
    return np.asarray(
        own * own_square
        + (own.sum(axis=1, keepdims=True) - own) * other_square
        + 2 * shared * own_product
        + (shared.sum(axis=1, keepdims=True) - 2 * shared) * other_product
    )


def _weighted_shares(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """[i, j, k]: site i's value in the game worth 1 / weight(S)^2 when S holds j and k.

    Two integrals turn the sum over coalitions into a product over sites. A Shapley value is the
    mean gain when each other site joins with chance p, for p from 0 to 1: a polynomial, which
    Gauss's rule integrates exactly. And 1 / W^2 is the integral of t * exp(-t * W), for which the
    trapezoid rule in log t is accurate to rounding.
    """
    n, step = len(weights), 0.25
    nodes, node_weights = np.polynomial.legendre.leggauss(n // 2 + 1)
    t = np.exp(np.arange(np.log(1e-8 / weights.sum()), np.log(50 / weights.min()), step))
    chance = np.repeat((nodes + 1) / 2, len(t))[:, None]
    decay = np.tile(np.exp(-t[:, None] * weights), (len(nodes), 1))
    factor = 1 - chance + chance * decay
    mass = np.outer(node_weights / 2, step * t * t).ravel() * factor.prod(axis=1)
    present = chance * decay / factor
    shares = np.empty((n, n, n))
    for site in range(n):
        others = mass / factor[:, site]
        joining, change = others * decay[:, site], others * (decay[:, site] - 1)
        shares[site] = (present.T * change) @ present
        np.fill_diagonal(shares[site], change @ present)
        shares[site, site, :] = shares[site, :, site] = joining @ present
        shares[site, site, site] = joining.sum()
    return shares
