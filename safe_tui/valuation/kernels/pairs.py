"""Credits for a pair of rows, which a coalition orders rightly, ties or orders wrongly."""

import numpy as np

from safe_tui.valuation.kernels.compiling import Int32s, Int64s
from safe_tui.valuation.kernels.voting import credit_votes


def credit_pairs(margins: Int32s, weights: Int64s) -> Int64s:
    """(pairs, sites) credits, where a lead scores 2 and a tie 1."""
    credits = np.zeros(margins.shape, np.int64)
    for threshold in (0, 1):
        live = (margins.min(axis=1) < threshold) & (margins.max(axis=1) >= threshold)
        credits[live] += credit_votes(
            margins[live], np.full(live.sum(), threshold, np.int32), weights
        )
    return credits
