"""`safe value`: the Shapley values of a game file."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from safe_tui.cli import shell
from safe_tui.files import cache_folder
from safe_tui.valuation.limits import DEFAULT_SAMPLES, Baseline, Engine, Per
from safe_tui.valuation.metrics import METRICS

Metric: Any = Literal[*METRICS]  # so that the help lists the table's names


def value(
    game_file: Annotated[
        Path, typer.Argument(metavar="GAME.npz", help="What each site's head says of each row.")
    ],
    sites: Annotated[
        int | None, typer.Option(metavar="N", help="Value only the first N sites.")
    ] = None,
    metric: Annotated[
        Metric | None,
        typer.Option(
            help="What a coalition is worth.  [default: accuracy; c-index for survival; "
            "squared-error for numbers]"
        ),
    ] = None,
    engine: Annotated[
        Engine, typer.Option(help="count and enumerate are exact; stratified and tmc sample.")
    ] = "auto",
    per: Annotated[
        Per, typer.Option(help="Treat the sites as equals, or weigh them by their patients.")
    ] = "site",
    partners: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Under auroc or c-index, compare each row of the rarer class, or each event, "
            "with N others.  [default: all]",
        ),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="K", help="How many cores to use.  [default: all]")
    ] = None,
    details: Annotated[
        bool,
        typer.Option("--details", help="Add intervals, tiers, shares, flags, classes and groups."),
    ] = False,
    budget: Annotated[
        str | None, typer.Option(metavar="SUM", help="Split a sum by the shares, to the cent.")
    ] = None,
    baseline: Annotated[
        Baseline | None,
        typer.Option(help="Shares divide the gain over this.  [default: prevalence]"),
    ] = None,
    samples: Annotated[
        int, typer.Option(metavar="N", help="Coalitions to score when sampling.")
    ] = DEFAULT_SAMPLES,
    seed: Annotated[
        int, typer.Option(metavar="N", help="Seeds the sampling and the partners.")
    ] = 0,
    work_dir: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Where a long run keeps finished shards.  [default: your cache folder]",
        ),
    ] = None,
    scheduler: shell.SchedulerOption = None,
    cluster_keys: shell.ClusterKeysOption = None,
    allow: shell.AllowOption = None,
    json: shell.JsonFlag = False,
) -> None:
    """Compute each site's Shapley value from a game file."""
    # Each worker has a core of its own. BLAS reads this once, when NumPy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from safe_tui import valuation
    from safe_tui.cli import tables
    from safe_tui.cli.progress import ProgressDisplay
    from safe_tui.findings import parse_allowed
    from safe_tui.valuation.payment import require_payable
    from safe_tui.valuation.results import cents_in

    if budget is not None:
        cents_in(budget)  # so that a typo is refused before the long part
    cluster = shell.chosen_cluster(scheduler, cluster_keys)
    game = valuation.Game.load(game_file)
    game = game if sites is None else game.first(sites)
    if game.weights is not None:
        shell.notice("The file has weights, which scale each site's vote.")
    if game.owners is not None:
        shell.notice("The file has owners: the sites of each play as one.")
    with ProgressDisplay() as display:
        options: dict[str, Any] = {
            "metric": metric,
            "engine": engine,
            "per": per,
            "partners": "all" if partners is None else partners,
            "samples": samples,
            "seed": seed,
            "workers": workers,
            "on_progress": display.update,
            "work_dir": work_dir or cache_folder("shards"),
            "cluster": cluster,
        }
        result = (
            valuation.assess(game, baseline=baseline or "prevalence", **options)
            if details or budget is not None or baseline is not None
            else valuation.value(game, **options)
        )
    answer = result.to_json()
    if isinstance(result, valuation.Assessment) and budget is not None:
        require_payable(result, parse_allowed(allow))
        for site, amount in zip(answer["sites"], result.split(budget), strict=True):
            site["amount"] = str(amount)
    if json:
        shell.print_json(answer)
    else:
        tables.show_values(answer)
