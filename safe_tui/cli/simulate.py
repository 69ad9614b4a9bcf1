"""`safe simulate`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from safe_tui.cli import shell
from safe_tui.cli.shell import AllowOption
from safe_tui.errors import InputError
from safe_tui.files import cache_folder
from safe_tui.machine import ONE_THREAD
from safe_tui.simulation import Split
from safe_tui.study.sites import MOST_SITES
from safe_tui.valuation.limits import MAX_WORKERS


def simulate(
    data: Annotated[
        list[Path],
        typer.Option(metavar="FILE", help="A table or an image set, or one for each site."),
    ],
    split: Annotated[
        Split | None,
        typer.Option(help="How the rows are shared out; sites keeps the data's own."),
    ] = None,
    sites: Annotated[
        int | None,
        typer.Option(metavar="N", min=2, max=MOST_SITES, help="How many sites.  [default: 5]"),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="Seeds the split and the training.  [default: 0]"),
    ] = None,
    retrain: Annotated[
        bool, typer.Option("--retrain", help="Train every coalition, and compare with that.")
    ] = False,
    settings: shell.SetOption = None,
    study: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keys of the study, in TOML.")
    ] = None,
    label: shell.LabelOption = None,
    site_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column that names each row's site.")
    ] = None,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The test set, in place of held-back rows.")
    ] = None,
    rows: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Train on a sample of N rows.")
    ] = None,
    test_rows: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Test on a sample of N rows.")
    ] = None,
    no_floor: Annotated[
        bool, typer.Option("--no-floor", help="Do not retrain again with another seed.")
    ] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE.svg", help="Draw the comparison.")
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(metavar="K", min=1, max=MAX_WORKERS, help="Processes.  [default: all cores]"),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Retrain on your own Dask cluster.")
    ] = None,
    cluster_keys: shell.ClusterKeysOption = None,
    work_dir: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep every finished step here, also after the end."),
    ] = None,
    allow: AllowOption = None,
    json: shell.JsonFlag = False,
) -> None:
    """Run a whole study in one process, and compare its values with retraining."""
    # One thread, as the retraining's workers have: the bits of a model depend on that count.
    for variable, threads in ONE_THREAD.items():
        os.environ.setdefault(variable, threads)
    from safe_tui.cli import comparison
    from safe_tui.simulation.scenario import Source, prepare
    from safe_tui.study.file import chosen_keys

    if split is None and not site_column and len(data) == 1:
        raise InputError("No split is named.", "Add --split iid, or another that --help lists.")
    for flag, given in ("--plot", plot), ("--scheduler", scheduler), ("--no-floor", no_floor):
        if given and not retrain:
            raise InputError(f"{flag} is about the retraining.", "Add --retrain.")
    if plot and (plot.suffix.lower() != ".svg" or plot.is_dir() or not _can_hold(plot.parent)):
        raise InputError(
            f"The plot cannot be written to {plot}.", "Name an .svg file in a folder of yours."
        )
    if plot:
        comparison.PLOT_FILE.require_free(plot)
    if work_dir:
        work_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    cluster = shell.chosen_cluster(scheduler, cluster_keys)
    seeding = [] if seed is None else [f"training.seed={seed}"]
    keys = chosen_keys(study, label, [*seeding, *(settings or ())])
    source = Source(data, split or "sites", sites, site_column, test, rows, test_rows)
    scenario = prepare(source, keys, shell.notice, allow or ())

    from safe_tui.cli.progress import StepDisplay
    from safe_tui.simulation.experiment import Experiment

    with StepDisplay() as display:
        found = Experiment(
            scenario,
            retrain=retrain,
            floor=not no_floor,
            workers=workers,
            cluster=cluster,
            work_dir=work_dir or cache_folder("simulations"),
            keep=work_dir is not None,
            notice=shell.notice,
            on_progress=display.update,
        ).run()
    answer = {"split": source.split, **found}
    if json:
        shell.print_json(answer)
    else:
        comparison.show(answer, scenario.study)
    if plot:
        comparison.PLOT_FILE.write(plot, comparison.draw(answer))
        shell.notice(f"The plot is in {plot}.")


def _can_hold(folder: Path) -> bool:
    return folder.is_dir() and os.access(folder, os.W_OK)
