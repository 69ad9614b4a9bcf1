"""Chooses an engine and values a game, or scores one coalition of it."""

import logging
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from safe_tui.errors import InputError
from safe_tui.valuation import limits
from safe_tui.valuation.engines.enumeration import Direct, Enumerate, is_small
from safe_tui.valuation.engines.job import Job, Solution
from safe_tui.valuation.engines.sampling import Stratified, TruncatedMonteCarlo
from safe_tui.valuation.game import Game
from safe_tui.valuation.limits import DEFAULT_SAMPLES, SAMPLERS, Engine
from safe_tui.valuation.metrics import METRICS
from safe_tui.valuation.metrics.metric import Metric
from safe_tui.valuation.players import Players
from safe_tui.valuation.results import Progress, Sampling, SiteValue, Valuation
from safe_tui.valuation.running.cluster import Cluster
from safe_tui.valuation.running.runner import Runner

_AUTO_SECONDS = 24 * 3600  # past a day on one core, `auto` samples
_QUICK_SECONDS = 0.5  # too short to be worth planning another way


def value(
    game: Game,
    *,
    metric: str = "accuracy",
    engine: Engine = "auto",
    samples: int = DEFAULT_SAMPLES,
    seed: int = 0,
    workers: int | None = None,
    on_progress: Callable[[Progress], object] | None = None,
    cancel: threading.Event | None = None,
    work_dir: Path | None = None,
    cluster: Cluster | None = None,
) -> Valuation:
    """Each site's Shapley value. Any thread may call this.

    `auto` takes the fastest exact engine. Past exact reach it samples about `samples` coalitions,
    drawn from `seed`, and the result has `exact` false. `workers` defaults to the cores.
    `on_progress` is called on this thread: first with the estimate, then a few times a second.
    A long job keeps its finished shards under the folder `work_dir` until it ends.

    Raises InputError for a job that is impossible or cannot fit, and Cancelled once `cancel` is
    set.
    """
    runner = Runner(workers, on_progress, cancel, work_dir, cluster)
    return solve(prepare(game, metric), engine, samples, seed, runner)[0]


def score(game: Game, coalition: Iterable[str] | None = None, *, metric: str = "accuracy") -> float:
    """The score of the ensemble of the named sites (owners, if the game has them), or of all."""
    scorer = prepare(game, metric)
    names = scorer.players.names
    chosen = set(names if coalition is None else coalition)
    if strangers := chosen.difference(names):
        raise InputError(
            f"No site in the game is named {min(strangers)!r}.", "Use the names in its valuation."
        )
    return float(scorer.scores(np.array([[name in chosen for name in names]]))[0])


def prepare(game: Game, metric: str) -> Metric:
    """The scorer of a game under the named metric."""
    limits.check_choice("metric", metric, METRICS)
    return METRICS[metric](Players.of(game))


def solve(
    scorer: Metric, engine: Engine, samples: int, seed: int, runner: Runner
) -> tuple[Valuation, Solution]:
    players = scorer.players
    scorer.check_reach(engine, len(players), weighted=players.weighted)
    limits.check_range("number of samples", samples, limits.MIN_SAMPLES, limits.MAX_SAMPLES)
    limits.check_range("seed", seed, 0, 2**63 - 1)
    sampling = Sampling(samples=samples, seed=seed)
    job = _plan(scorer, engine, sampling)
    solution = runner.solve(job, f"{samples} {seed}")
    errors = dict(zip(players.names, solution.sampling_errors or (), strict=False))
    sites = (
        SiteValue.of(name, number, errors.get(name))
        for name, number in zip(players.names, solution.values, strict=True)
    )
    exact = job.method not in SAMPLERS
    valuation = Valuation(
        metric=scorer.name,
        engine=job.method,
        exact=exact,
        total=float(scorer.total),
        sites=tuple(sites),
        sampling=None if exact else sampling,
    )
    return valuation, solution


def _plan(scorer: Metric, engine: Engine, sampling: Sampling) -> Job:
    match engine:
        case "count":
            return scorer.exact_job()
        case "enumerate":
            return Enumerate(scorer)
        case "tmc":
            return TruncatedMonteCarlo(scorer, sampling)
        case "auto":
            if job := scorer.shortcut() or _fastest_exact(scorer):
                return job
            message = "Exact %s values of %d sites are out of reach, so these are sampled."
            logging.getLogger(__name__).warning(message, scorer.name, len(scorer.players))
    return Stratified(scorer, sampling)


def _fastest_exact(scorer: Metric) -> Job | None:
    if is_small(scorer):
        return Direct(scorer)
    n, jobs = len(scorer.players), []
    if n <= scorer.reach("count", weighted=scorer.players.weighted):
        jobs.append(scorer.exact_job())
        if sum(jobs[0].seconds) < _QUICK_SECONDS:
            return jobs[0]
    if n <= scorer.reach("enumerate"):
        jobs.append(Enumerate(scorer))
    affordable = (job for job in jobs if sum(job.seconds) <= _AUTO_SECONDS)
    return min(affordable, key=lambda job: sum(job.seconds), default=None)
