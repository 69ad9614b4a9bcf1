"""Values a game, or scores one coalition of it."""

import logging
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import get_args

import numpy as np

from safe_tui.errors import InputError
from safe_tui.valuation import limits
from safe_tui.valuation.engines.job import Solution
from safe_tui.valuation.game import Game
from safe_tui.valuation.names import DEFAULT_SAMPLES, SAMPLERS, Engine, Metric
from safe_tui.valuation.planning import plan
from safe_tui.valuation.players import Players
from safe_tui.valuation.results import Progress, Sampling, SiteValue, Valuation
from safe_tui.valuation.running.cluster import Cluster
from safe_tui.valuation.running.runner import Runner
from safe_tui.valuation.scoring import Scorer, scorer_for


def value(
    game: Game,
    *,
    metric: Metric = "accuracy",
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
    return solve(prepare(game, metric), metric, engine, samples, seed, runner)[0]


def score(
    game: Game, coalition: Iterable[str] | None = None, *, metric: Metric = "accuracy"
) -> float:
    """The score of the ensemble of the named sites (owners, if the game has them), or of all."""
    scorer = prepare(game, metric)
    names = scorer.players.names
    chosen = set(names if coalition is None else coalition)
    if strangers := chosen.difference(names):
        raise InputError(
            f"No site in the game is named {min(strangers)!r}.", "Use the names in its valuation."
        )
    return float(scorer.scores(np.array([[name in chosen for name in names]]))[0])


def prepare(game: Game, metric: Metric) -> Scorer:
    limits.check_choice("metric", metric, get_args(Metric))
    return scorer_for(Players.of(game), metric)


def solve(
    scorer: Scorer, metric: Metric, engine: Engine, samples: int, seed: int, runner: Runner
) -> tuple[Valuation, Solution]:
    players = scorer.players
    limits.check_possible(metric, engine, len(players), weighted=players.weighted)
    limits.check_range("number of samples", samples, limits.MIN_SAMPLES, limits.MAX_SAMPLES)
    limits.check_range("seed", seed, 0, 2**63 - 1)
    sampling = Sampling(samples=samples, seed=seed)
    job = plan(scorer, metric, engine, sampling)
    if engine == "auto" and job.method in SAMPLERS:
        logging.getLogger(__name__).warning(
            "Exact %s values of %d sites are out of reach, so these are sampled.",
            metric,
            len(players),
        )
    solution = runner.solve(job, players, f"{metric} {samples} {seed}")
    errors = dict(zip(players.names, solution.sampling_errors or (), strict=False))
    sites = (
        SiteValue.of(name, number, errors.get(name))
        for name, number in zip(players.names, solution.values, strict=True)
    )
    exact = job.method not in SAMPLERS
    valuation = Valuation(
        metric=metric,
        engine=job.method,
        exact=exact,
        total=float(scorer.full() - scorer.empty),
        sites=tuple(sites),
        sampling=None if exact else sampling,
    )
    return valuation, solution
