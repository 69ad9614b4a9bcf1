"""What a study or a command line may choose, and within what limits. This loads nothing heavy."""

import math
from collections.abc import Collection
from typing import Literal

from safe_tui.errors import InputError

Engine = Literal["auto", "count", "enumerate", "stratified", "tmc"]

# What an answer was computed by. `auto` and `count` solve the Brier score in closed form.
Method = Literal["count", "enumerate", "closed-form", "stratified", "tmc"]

# What a game's heads predict.
Outcome = Literal["class", "number", "survival"]

# The score that counts as no gain: that of a head which knows only the test set's class shares or
# its mean, or that of the empty coalition, as in the paper.
Baseline = Literal["prevalence", "empty"]

# Whether the next site to join is any with the same chance, or is drawn by its patients.
Per = Literal["site", "patient"]

# How many rows each row of the rarer class, or each event, is compared with.
Partners = int | Literal["all"]

SAMPLERS: tuple[Method, ...] = ("stratified", "tmc")
DEFAULT_SAMPLES = 100_000
DEFAULT_PARTNERS = 100
MIN_PATIENTS = 20  # fewer give no interval, and their mean would say too much about each
AUTO_SECONDS = 24 * 3600  # past a day on one core, `auto` samples
MAX_SITES = 1_000
MAX_ROWS = 1_000_000
MAX_CLASSES = 1_000
MAX_PROBABILITIES = 100_000_000
MAX_NUMBER = 1e50  # the variance of a squared error is a fourth power, and must fit a float
# A study's game of numbers is in the label's scales about its centre, and is cut this far from 0,
# so that no one head or patient can move a score without bound.
NUMBER_REACH = 10
MAX_NAME_LENGTH = 200
MAX_WEIGHT_RATIO = 1e6  # past this, quantising leaves the lightest site almost no digits
MAX_PATIENTS = 10**9  # of one site
MAX_WORKERS = 256
MIN_SAMPLES, MAX_SAMPLES = 100, 100_000_000

MAX_NARROW_SITES = 42  # one row's numerators fit int64
MAX_COUNTED_SITES = 50  # a subset's sum, size and members fit one int64
MAX_SAMPLED_SITES = 100  # a coalition's summed probabilities fit int32


def check_shape(shape: tuple[int, ...]) -> None:
    """Check the shape of the probabilities, which a file's header gives before they are read."""
    if len(shape) != 3:
        raise InputError(
            f"The probabilities have the shape {shape}.",
            "Give an array of shape (sites, rows, classes), with two columns for two classes.",
        )
    _check_counts(
        ("sites", shape[0], 1, MAX_SITES),
        ("rows", shape[1], 1, MAX_ROWS),
        ("classes", shape[2], 2, MAX_CLASSES),
        ("probabilities", math.prod(shape), 2, MAX_PROBABILITIES),
    )


def check_shape_of_predictions(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise InputError(
            f"The predictions have the shape {shape}.", "Give an array of shape (sites, rows)."
        )
    _check_counts(
        ("sites", shape[0], 1, MAX_SITES),
        ("rows", shape[1], 1, MAX_ROWS),
        ("predictions", math.prod(shape), 1, MAX_PROBABILITIES),
    )


def _check_counts(*bounds: tuple[str, int, int, int]) -> None:
    for what, count, least, most in bounds:
        if not least <= count <= most:
            raise InputError(
                f"The number of {what} in the game is {count:,}.",
                f"Give a game with {least} to {most:,} {what}.",
            )


def check_choice(what: str, choice: str, known: Collection[str]) -> None:
    if choice not in known:
        raise InputError(f"There is no {what} {choice!r}.", f"Choose one of: {', '.join(known)}.")


def check_range(what: str, number: int, least: int, most: int) -> None:
    if not least <= number <= most:
        raise InputError(
            f"The {what} cannot be {number:,}.", f"Give a number from {least:,} to {most:,}."
        )
