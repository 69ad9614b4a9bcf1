"""Values a game, and gathers the evidence that goes with the values."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from safe_tui.valuation import evidence, limits
from safe_tui.valuation.assessment import Assessment, Breakdown, Flag, SiteAssessment, shares_of
from safe_tui.valuation.evidence import MIN_ROWS, Floats
from safe_tui.valuation.game import Game, checked_names
from safe_tui.valuation.limits import DEFAULT_SAMPLES, Baseline, Engine
from safe_tui.valuation.metrics.metric import RowMetric
from safe_tui.valuation.players import Players
from safe_tui.valuation.results import Progress, Valuation
from safe_tui.valuation.running.cluster import Cluster
from safe_tui.valuation.running.runner import Runner
from safe_tui.valuation.solving import prepare, solve


def assess(
    game: Game,
    *,
    metric: str = "accuracy",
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
    classes = checked_names("classes", named, players.n_classes)
    copies, doubts = ([], []) if heads is None else evidence.copy_flags(game, heads, global_head)

    runner = Runner(workers, on_progress, cancel, work_dir, cluster)
    valuation, solution = solve(scorer, engine, samples, seed, runner)

    n, full = len(players), float(scorer.full())
    values = np.array([site.value for site in valuation.sites])
    alone, without = scorer.scores(np.eye(n, dtype=bool)), scorer.scores(~np.eye(n, dtype=bool))
    floor = scorer.prevalence() if baseline == "prevalence" else scorer.empty
    gains = [site.number() - Fraction(floor - scorer.empty) / n for site in valuation.sites]
    shares = shares_of(gains)

    flags, intervals = list[tuple[int, Flag]](), [dict[str, Any]()] * n
    by_class = by_group = tuple[Breakdown, ...]()
    if players.n_rows >= MIN_ROWS:
        row_scorer = scorer.evidence(exact=valuation.exact)
        by_row = solution.by_row if row_scorer is scorer else None
        if by_row is None:
            job = row_scorer.shortcut() or row_scorer.exact_job()
            by_row = replace(runner, on_progress=None).solve(job).by_row
            assert by_row is not None
        if n > 1:
            flags += evidence.contribution_flags(scorer, values, alone, row_scorer, by_row)
            flags += evidence.weakness_flags(scorer.evidence_alone())
        if row_scorer is scorer:
            intervals = _intervals(row_scorer, by_row, values)
            by_class = _breakdown(row_scorer, by_row, classes, players.labels)
            if game.groups is not None:
                groups, of_row = np.unique(game.groups, return_inverse=True)
                by_group = _breakdown(row_scorer, by_row, groups.tolist(), of_row)
    flags += [(players.names.index(owner), flag) for owner, flag in copies]

    sites = (
        SiteAssessment(
            name=name,
            alone=alone[site],
            leave_one_out=full - without[site],
            gain=float(gains[site]),
            share=1 / n if shares is None else float(shares[site]),
            flags=tuple(flag for flagged, flag in flags if flagged == site),
            **intervals[site],
        )
        for site, name in enumerate(players.names)
    )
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


def _intervals(scorer: RowMetric, by_row: Floats, values: Floats) -> list[dict[str, Any]]:
    spread = evidence.estimate(scorer, by_row)
    columns = zip(values, spread.margin, spread.tiers(), spread.ranks(), strict=True)
    return [
        {"interval": (value - margin, value + margin), "tier": tier, "ranks": ranks}
        for value, margin, tier, ranks in columns
    ]


def _breakdown(
    scorer: RowMetric, by_row: Floats, names: Sequence[str], of_row: NDArray[np.int64]
) -> tuple[Breakdown, ...]:
    shown, weights = evidence.large_sets(of_row), scorer.row_weights()

    def part(name: str | None, chosen: NDArray[np.bool_]) -> Breakdown:
        values = np.average(by_row[chosen], axis=0, weights=weights[chosen])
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
