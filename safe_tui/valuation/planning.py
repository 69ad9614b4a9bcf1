"""Chooses the engine. The choice depends on the game and the rules, never on the machine."""

from safe_tui.valuation.engines.brier import BrierForm
from safe_tui.valuation.engines.counting import CountPairs, CountRows
from safe_tui.valuation.engines.direct import Direct, is_small
from safe_tui.valuation.engines.enumeration import Enumerate
from safe_tui.valuation.engines.job import Job
from safe_tui.valuation.engines.sampling import Stratified, TruncatedMonteCarlo
from safe_tui.valuation.limits import reach
from safe_tui.valuation.names import Engine, Metric
from safe_tui.valuation.results import Sampling
from safe_tui.valuation.scoring import Accuracy, Auroc, Brier, Scorer

_AUTO_SECONDS = 24 * 3600  # past a day on one core, `auto` samples
_QUICK_SECONDS = 0.5  # too short to be worth planning another way


def plan(scorer: Scorer, metric: Metric, engine: Engine, sampling: Sampling) -> Job:
    """`engine` must be able to value this game: see `limits.check_possible`."""
    if engine == "stratified":
        return Stratified(scorer, sampling)
    if engine == "tmc":
        return TruncatedMonteCarlo(scorer, sampling)
    if engine == "enumerate":
        return Enumerate(scorer)
    if engine == "count" or isinstance(scorer, Brier):
        return _count(scorer)
    if is_small(scorer):
        return Direct(scorer)
    n, exact = len(scorer.players), []
    if n <= reach(metric, "count"):
        exact.append(_count(scorer))
        if sum(exact[0].seconds) < _QUICK_SECONDS:
            return exact[0]
    if n <= reach(metric, "enumerate"):
        exact.append(Enumerate(scorer))
    affordable = [job for job in exact if sum(job.seconds) <= _AUTO_SECONDS]
    if affordable:
        return min(affordable, key=lambda job: sum(job.seconds))
    return Stratified(scorer, sampling)


def plan_by_row(scorer: Accuracy | Brier) -> Job:
    """The fastest job whose solution has each row's values."""
    return Direct(scorer) if isinstance(scorer, Accuracy) and is_small(scorer) else _count(scorer)


def _count(scorer: Scorer) -> Job:
    if isinstance(scorer, Brier):
        return BrierForm(scorer)
    if isinstance(scorer, Auroc):
        return CountPairs(scorer)
    assert isinstance(scorer, Accuracy)
    return CountRows(scorer)
