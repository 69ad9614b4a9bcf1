"""Where release 0.1.0 judged a game by other rules. A study of format 1 is still held to them."""

import numpy as np

from safe_tui.valuation.engines.counting import list_seconds
from safe_tui.valuation.limits import AUTO_SECONDS, Engine
from safe_tui.valuation.metrics.accuracy import Accuracy, BalancedAccuracy
from safe_tui.valuation.metrics.auroc import Auroc
from safe_tui.valuation.metrics.brier import Brier
from safe_tui.valuation.metrics.metric import Metric, RowMetric

_COUNTED_SITES = 42
_PAIRS_TO_ESTIMATE = 2_000


def evidence(scorer: Metric, *, exact: bool) -> tuple[RowMetric, RowMetric]:
    """The metrics behind the flags of contribution, and behind that of weakness."""
    own = scorer if exact and isinstance(scorer, Accuracy | Brier) else Brier(scorer.players)
    return own, scorer if isinstance(scorer, Accuracy) else BalancedAccuracy(scorer.players)


def engine(scorer: Metric, asked: Engine) -> Engine:
    """`auto` sampled some games that are now within exact reach."""
    if asked != "auto" or not isinstance(scorer, Accuracy | Auroc):
        return asked
    too_slow = isinstance(scorer, Auroc) and _auroc_seconds(scorer) > AUTO_SECONDS
    return "stratified" if too_slow or len(scorer.players) > _COUNTED_SITES else asked


def _auroc_seconds(scorer: Auroc) -> float:
    n, votes, labels = len(scorer.players), scorer.players.votes.T, scorer.players.labels
    counting = 0.0
    for label in scorer.classes:
        cases, controls = votes[label, labels == label], votes[label, labels != label]
        pairs = len(cases) * len(controls)
        sample = np.linspace(0, pairs - 1, min(pairs, _PAIRS_TO_ESTIMATE), dtype=int)
        margins = cases[sample // len(controls)] - controls[sample % len(controls)]
        contested = margins[(margins.min(axis=1) < 1) & (margins.max(axis=1) >= 1)]
        counting += pairs * (2 * list_seconds(contested).sum() / len(sample) + 1e-7)
    if n > scorer.enumerated_sites:
        return counting
    cells = len(scorer.classes) * (1.5e-8 + 6e-11 * n)
    return min(counting, (1 << n) * len(labels) * (1e-9 + cells))
