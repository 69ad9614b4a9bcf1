"""Chooses the engine."""

from safe_tui.valuation.engines.direct import Direct
from safe_tui.valuation.engines.job import Job
from safe_tui.valuation.names import Engine, Metric
from safe_tui.valuation.results import Sampling
from safe_tui.valuation.scoring import Scorer


def plan(scorer: Scorer, metric: Metric, engine: Engine, sampling: Sampling) -> Job:
    return Direct(scorer)
