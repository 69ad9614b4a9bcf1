"""How large a game may be, and how far each engine reaches."""

from typing import get_args

from safe_tui.errors import InputError
from safe_tui.valuation.names import ACCURACIES, SAMPLERS, Engine, Metric

MAX_SITES = 1_000
MAX_ROWS = 1_000_000
MAX_CLASSES = 1_000
MAX_PROBABILITIES = 100_000_000
MAX_NAME_LENGTH = 200
MAX_WEIGHT_RATIO = 1e6  # past this, quantising leaves the lightest site almost no digits
MAX_WORKERS = 256
MIN_SAMPLES, MAX_SAMPLES = 100, 100_000_000

MAX_COUNTED_SITES = 42  # one row's numerators fit int64
MAX_SAMPLED_SITES = 100  # a coalition's summed probabilities fit int32


def reach(metric: Metric, engine: Engine, *, weighted: bool = False) -> int:
    """The most sites that `engine` can value under `metric`: 0 if it cannot at all."""
    if metric == "brier" and engine in ("auto", "count"):
        return MAX_SAMPLED_SITES if weighted else MAX_SITES
    if engine == "auto" or engine in SAMPLERS:
        return MAX_SAMPLED_SITES
    if engine == "count":
        return 0 if metric in ("f1", "log-loss") else MAX_COUNTED_SITES
    return 40 if metric in ACCURACIES else 36


def check_possible(metric: Metric, engine: Engine, sites: int, *, weighted: bool = False) -> None:
    """Raise InputError unless `engine` can value this many sites under `metric`."""
    check_choice("metric", metric, get_args(Metric))
    check_choice("engine", engine, get_args(Engine))
    most = reach(metric, engine, weighted=weighted)
    if sites <= most:
        return
    others = [name for name in get_args(Engine) if sites <= reach(metric, name, weighted=weighted)]
    raise InputError(
        f"The engine {engine} values at most {most} sites under {metric}, and there are {sites}."
        if most
        else f"The engine {engine} cannot value {metric}, which is not a sum of votes.",
        f"Choose one of these engines: {', '.join(others)}."
        if others
        else f"Value fewer sites, or choose brier with equal weights, which reaches {MAX_SITES:,}.",
    )


def check_choice(what: str, choice: str, known: tuple[str, ...]) -> None:
    if choice not in known:
        raise InputError(f"There is no {what} {choice!r}.", f"Choose one of: {', '.join(known)}.")


def check_range(what: str, number: int, least: int, most: int) -> None:
    if not least <= number <= most:
        raise InputError(
            f"The {what} cannot be {number:,}.", f"Give a number from {least:,} to {most:,}."
        )
