"""Values a game, and gathers the evidence that goes with the values."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from safe_tui.valuation import game_checks, limits
from safe_tui.valuation.assessment import Assessment, Breakdown, Flag, SiteAssessment
from safe_tui.valuation.engines.job import Solution
from safe_tui.valuation.evidence.copies import copy_flags
from safe_tui.valuation.evidence.flags import RowValues, contribution_flags, weakness_flags
from safe_tui.valuation.evidence.rows import MIN_ROWS, Floats, estimate, large_sets
from safe_tui.valuation.evidence.shares import shares_of
from safe_tui.valuation.game import Game
from safe_tui.valuation.names import DEFAULT_SAMPLES, Baseline, Engine, Metric
from safe_tui.valuation.planning import plan_by_row
from safe_tui.valuation.players import Players
from safe_tui.valuation.results import Progress, Valuation
from safe_tui.valuation.running.cluster import Cluster
from safe_tui.valuation.running.runner import Runner
from safe_tui.valuation.scoring import Accuracy, Brier, Scorer
from safe_tui.valuation.solving import prepare, solve


def assess(
    game: Game,
    *,
    metric: Metric = "accuracy",
    engine: Engine = "auto",
    baseline: Baseline = "prevalence",
    classes: Sequence[str] | None = None,
    heads: Sequence[ArrayLike] | None = None,
    global_head: ArrayLike | None = None,
    samples: int = DEFAULT_SAMPLES,
    seed: int = 0,
    workers: int | None = None,
    on_progress: Callable[[Progress], object] | None = None,
    cancel: threading.Event | None = None,
    work_dir: Path | None = None,
    cluster: Cluster | None = None,
) -> Assessment:
    """`value`, with intervals, tiers, shares, flags and values by class and subgroup.

    `classes` names the game's classes. To flag copies, give `heads`, each site's coefficients as
    (classes, features), and `global_head`, those of the global model.
    """
    limits.check_choice("baseline", baseline, get_args(Baseline))
    scorer = prepare(game, metric)
    players = scorer.players
    named = range(players.n_classes) if classes is None else classes
    classes = game_checks.names("classes", named, players.n_classes)
    copies, doubts = ([], []) if heads is None else copy_flags(game, heads, global_head)

    runner = Runner(workers, on_progress, cancel, work_dir, cluster)
    valuation, solution = solve(scorer, metric, engine, samples, seed, runner)
    rows = None
    if players.n_rows >= MIN_ROWS:
        rows = _row_values(scorer, valuation, solution, replace(runner, on_progress=None))

    n, full = len(players), float(scorer.full())
    alone, without = scorer.scores(np.eye(n, dtype=bool)), scorer.scores(~np.eye(n, dtype=bool))
    floor = scorer.prevalence() if baseline == "prevalence" else scorer.empty
    gains = [site.number() - Fraction(floor - scorer.empty) / n for site in valuation.sites]
    shares = shares_of(gains)
    flags = [*_game_flags(scorer, valuation, alone, rows), *copies]
    sites = [
        SiteAssessment(
            name=name,
            alone=alone[site],
            leave_one_out=full - without[site],
            gain=float(gains[site]),
            share=1 / n if shares is None else float(shares[site]),
            flags=tuple(flag for owner, flag in flags if owner == name),
        )
        for site, name in enumerate(players.names)
    ]

    by_class = by_group = tuple[Breakdown, ...]()
    if rows is not None and rows.scorer is scorer:
        sites = _with_intervals(sites, valuation, rows)
        by_class = _breakdown(rows, classes, players.labels)
        if game.groups is not None:
            groups, of_row = np.unique(game.groups, return_inverse=True)
            by_group = _breakdown(rows, groups.tolist(), of_row)
    return Assessment(
        valuation=valuation,
        score=full,
        baseline=baseline,
        baseline_score=float(floor),
        equal_shares=shares is None,
        sites=tuple(sites),
        by_class=by_class,
        by_group=by_group,
        warnings=(*_warnings(players, valuation, classes, gained=shares is not None), *doubts),
    )


def _row_values(
    scorer: Scorer, valuation: Valuation, solution: Solution, runner: Runner
) -> RowValues:
    if valuation.exact and isinstance(scorer, Accuracy | Brier):
        metric, by_row = valuation.metric, solution.by_row
    else:  # the Brier score has each row's values at any size, for next to nothing
        metric, by_row, scorer = "brier", None, Brier(scorer.players)
    if by_row is None:
        by_row = runner.solve(plan_by_row(scorer), scorer.players, metric).by_row
    assert by_row is not None
    return RowValues(metric, scorer, by_row)


def _game_flags(
    scorer: Scorer, valuation: Valuation, alone: Floats, rows: RowValues | None
) -> list[tuple[str, Flag]]:
    players = scorer.players
    if rows is None or len(players) == 1:
        return []
    values = np.array([site.value for site in valuation.sites])
    plain = valuation.metric == "accuracy"
    flags = [
        *contribution_flags(scorer, values, alone, rows),
        *weakness_flags(
            Accuracy(players, balanced=not plain), "accuracy" if plain else "balanced-accuracy"
        ),
    ]
    return [(players.names[site], flag) for site, flag in flags]


def _with_intervals(
    sites: list[SiteAssessment], valuation: Valuation, rows: RowValues
) -> list[SiteAssessment]:
    spread = estimate(rows.scorer, rows.by_row)
    columns = (sites, valuation.sites, spread.margin.tolist(), spread.tiers(), spread.ranks())
    return [
        site.model_copy(
            update={"interval": (own.value - by, own.value + by), "tier": tier, "ranks": ranks}
        )
        for site, own, by, tier, ranks in zip(*columns, strict=True)
    ]


def _breakdown(
    rows: RowValues, names: Sequence[str], of_row: NDArray[np.int64]
) -> tuple[Breakdown, ...]:
    shown, weights = large_sets(of_row), rows.scorer.row_weights()

    def part(name: str | None, chosen: NDArray[np.bool_]) -> Breakdown:
        values = np.average(rows.by_row[chosen], axis=0, weights=weights[chosen])
        return Breakdown(name=name, rows=int(chosen.sum()), values=values.tolist())

    parts = [part(names[index], of_row == index) for index in shown]
    rest = ~np.isin(of_row, shown)
    return (*parts, part(None, rest)) if parts and rest.any() else tuple(parts)


def _warnings(
    players: Players, valuation: Valuation, classes: Sequence[str], *, gained: bool
) -> Iterator[str]:
    counts = players.class_counts
    if valuation.sampling is not None:
        yield f"The values are sampled from about {valuation.sampling.samples:,} coalitions."
    if rare := [name for name, count in zip(classes, counts, strict=True) if count < MIN_ROWS]:
        listed = ", ".join(rare[:10]) + (" and more" if len(rare) > 10 else "")
        yield f"Too few test rows to trust (under {MIN_ROWS}) in these classes: {listed}."
    if np.count_nonzero(counts) == 1:
        yield "The test set holds one class only, so it cannot judge a classifier."
    elif np.ptp(players.predictions()) == 0:
        yield "The ensemble predicts one class only. Consider the metric balanced-accuracy."
    if not gained:
        yield "The ensemble does not beat the baseline, so the shares are equal."
    if players.weighted:
        yield "The votes are weighted. Where weights are row counts, the sites reported them."
