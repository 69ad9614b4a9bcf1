"""Turns each part of a game into its checked, read-only form, or says what is wrong with it."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from safe_tui.errors import InputError
from safe_tui.valuation import limits

SUM_TOLERANCE = 0.01  # room for float16, and for probabilities printed to a few digits


def check_shape(shape: tuple[int, ...]) -> None:
    """Check the shape of the probabilities, which a file's header gives before they are read."""
    if len(shape) != 3:
        raise InputError(
            f"The probabilities have the shape {shape}.",
            "Give an array of shape (sites, rows, classes), with two columns for two classes.",
        )
    bounds = (
        ("sites", shape[0], 1, limits.MAX_SITES),
        ("rows", shape[1], 1, limits.MAX_ROWS),
        ("classes", shape[2], 2, limits.MAX_CLASSES),
        ("probabilities", math.prod(shape), 2, limits.MAX_PROBABILITIES),
    )
    for what, count, least, most in bounds:
        if not least <= count <= most:
            raise InputError(
                f"The number of {what} in the game is {count:,}.",
                f"Give a game with {least} to {most:,} {what}.",
            )


def probabilities(given: ArrayLike) -> NDArray[np.floating[Any]]:
    array = _numbers("probabilities", given)
    check_shape(array.shape)
    # Narrow floats are kept as they are: widening them adds bytes and no information.
    width = min(array.itemsize, 8) if array.dtype.kind == "f" else 8
    array = np.array(array, dtype=f"<f{width}", order="C")
    for site, head in enumerate(array):
        wide = head.astype(np.float64)
        _refuse_any(site, ~np.isfinite(wide), "hold NaN or infinity")
        _refuse_any(site, (wide < 0) | (wide > 1 + SUM_TOLERANCE), "are not between 0 and 1")
        _refuse_any(site, abs(wide.sum(axis=1) - 1) > SUM_TOLERANCE, "do not sum to 1")
    return _read_only(array)


def labels(given: ArrayLike, n_rows: int, n_classes: int) -> NDArray[np.int64]:
    array = _numbers("labels", given)
    _check_length("labels", array, n_rows)
    wrong = ~np.isin(array, np.arange(n_classes))
    if wrong.any():
        raise InputError(
            f"labels[{wrong.argmax()}] is not one of the game's {n_classes} classes.",
            f"Give each label as a whole number from 0 to {n_classes - 1}.",
        )
    return _read_only(array.astype("<i8"))


def weights(given: ArrayLike, n_sites: int) -> NDArray[np.float64]:
    array = _numbers("weights", given).astype("<f8")
    _check_length("weights", array, n_sites)
    if not (np.isfinite(array).all() and array.min() > 0):
        raise InputError(
            "A weight is zero, negative or not finite.", "Give each site a positive weight."
        )
    if array.min() / array.max() < 1 / limits.MAX_WEIGHT_RATIO:
        raise InputError(
            f"One weight is over {limits.MAX_WEIGHT_RATIO:,.0f} times another.",
            "Bring the weights closer together, or leave the lightest site out.",
        )
    return _read_only(array)


def names(what: str, given: Any, count: int) -> tuple[str, ...]:
    array = np.asarray(given, dtype=object)
    _check_length(what, array, count)
    try:
        # A round trip refuses text that is not Unicode. An .npy file drops trailing NULs.
        texts = tuple(
            (name if isinstance(name, bytes) else str(name).encode()).decode().rstrip("\0")
            for name in array
        )
    except UnicodeError as error:
        raise InputError(f"A name in {what} is not valid text.", "Use UTF-8.") from error
    if max(map(len, texts)) > limits.MAX_NAME_LENGTH:
        raise InputError(
            f"A name in {what} is over {limits.MAX_NAME_LENGTH} characters long.", "Shorten it."
        )
    return texts


def owner_names(given: Any, n_sites: int) -> tuple[str, ...]:
    texts = names("owners", given, n_sites)
    if not all(texts):
        raise InputError("An owner has no name.", "Name a site with no owner as its own owner.")
    return texts


def site_names(given: Any, n_sites: int) -> tuple[str, ...]:
    if given is None:
        return tuple(f"site-{number}" for number in range(1, n_sites + 1))
    texts = names("sites", given, n_sites)
    if not all(texts) or len(set(texts)) < n_sites:
        raise InputError(
            "A site's name is empty or repeated.",
            "Give each site a name of its own. To let sites play as one, use `owners`.",
        )
    return texts


def _numbers(what: str, given: ArrayLike) -> NDArray[Any]:
    refusal = InputError(
        f"The {what} are not an array of numbers.", "Give numbers only, in rows of equal length."
    )
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise refusal from error
    if array.dtype.kind not in "biuf":
        raise refusal
    return array


def _check_length(what: str, array: NDArray[Any], count: int) -> None:
    if array.shape != (count,):
        raise InputError(
            f"The {what} have the shape {array.shape}, but the probabilities call for ({count},).",
            "Give probabilities of shape (sites, rows, classes), and one entry per site or row.",
        )


def _refuse_any(site: int, faults: NDArray[np.bool_], problem: str) -> None:
    if faults.any():
        raise InputError(
            f"The numbers in probabilities[{site}, {np.argwhere(faults)[0, 0]}] {problem}.",
            "Give each row's class probabilities, as `predict_proba` returns them.",
        )


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array
