"""Networks, local training and heads, in torch and scikit-learn. This file loads neither."""

from collections.abc import Callable

OnBatch = Callable[[int, int, float], None]
"""Told the batches done, the batches in all and the mean loss so far. It may raise, to stop.

Differential privacy does not cover that loss, so it must stay at the site.
"""
