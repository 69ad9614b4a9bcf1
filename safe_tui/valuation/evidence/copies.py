"""Flags from the heads' coefficients. Predictions alone cannot tell a copy from an honest head."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from safe_tui.errors import InputError
from safe_tui.valuation.assessment import Flag
from safe_tui.valuation.evidence.rows import Floats
from safe_tui.valuation.game import Game

COPY_COSINE = 0.995


def copy_flags(
    game: Game, heads: Sequence[ArrayLike], global_head: ArrayLike | None
) -> tuple[list[tuple[str, Flag]], list[str]]:
    """Flags by the name of the site or its owner, and warnings where nothing can be told."""
    directions = _directions([*heads] if global_head is None else [*heads, global_head])
    if len(heads) != len(game.sites):
        raise InputError(
            f"There are {len(heads)} heads for {len(game.sites)} sites.",
            "Give one matrix of coefficients for each site, in the game's order.",
        )
    owners, cosines = np.array(game.owners or game.sites), directions @ directions.T
    live = np.flatnonzero(directions[: len(heads)].any(axis=1))  # a zero head has no direction
    flags, warnings = [], []

    rivals = owners[live, None] != owners[live]
    between = cosines[np.ix_(live, live)] * rivals
    if (between > COPY_COSINE).sum() > rivals.sum() / 2:
        warnings.append("Cannot tell copies apart: most pairs of heads are nearly the same.")
    else:
        for site, row in zip(live, between, strict=True):
            if row.max() > COPY_COSINE:
                twin = live[row.round(9).argmax()]
                evidence = _evidence(game.sites[site], game.sites[twin], row.max())
                flags.append((str(owners[site]), Flag(kind="near-copy", evidence=evidence)))

    riders = [] if global_head is None else live[cosines[live, -1] > COPY_COSINE].tolist()
    if len(riders) > len(live) / 2:
        warnings.append("Cannot tell free riders apart: most heads are nearly the global model's.")
    else:
        for site in riders:
            evidence = _evidence(game.sites[site], "the global model", cosines[site, -1])
            flags.append((str(owners[site]), Flag(kind="global-copy", evidence=evidence)))
    return flags, warnings


def _evidence(site: str, other: str, cosine: float) -> str:
    return (
        f"The heads of {site} and {other} have a cosine of {cosine:.4f}, above {COPY_COSINE}. "
        "Coefficients cannot prove what data was used."
    )


def _directions(matrices: list[ArrayLike]) -> Floats:
    refusal = InputError(
        "The heads' coefficients are not finite matrices of one shape.",
        "Give each as an array of shape (classes, features).",
    )
    try:
        stack = np.array(matrices, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise refusal from error
    if stack.ndim != 3 or not stack.size or not np.isfinite(stack).all():
        raise refusal
    stack /= np.maximum(abs(stack).max(axis=(1, 2), keepdims=True), 1e-300)
    if stack.shape[1] > 1:  # adding one vector to every class changes no prediction
        stack -= stack.mean(axis=1, keepdims=True)
    flat = stack.reshape(len(stack), -1)
    norms = np.linalg.norm(flat, axis=1, keepdims=True)
    return np.asarray(np.where(norms > 1e-9, flat / np.maximum(norms, 1e-9), 0))
