"""The inner loop of `enumerate` for AUROC on all pairs."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from safe_tui.valuation.engines.pairing import Pairing
from safe_tui.valuation.metrics.metric import Tiler

_Part = tuple[NDArray[np.int32], Pairing]  # (players, rows) votes for one class, rare rows first

_TRIALS = 16


def leads_tiler(votes: list[NDArray[np.int32]], pairings: list[Pairing]) -> Tiler:
    """`votes` is (players, rows) for each part."""
    parts = [
        (np.ascontiguousarray(own[:, np.concatenate([pairing.rare, pairing.common])]), pairing)
        for own, pairing in zip(votes, pairings, strict=True)
    ]
    seconds = sum(_seconds(own, len(pairing.rare)) for own, pairing in parts)
    return Tiler(partial(_count_leads, parts), seconds, 6 * sum(own.nbytes for own in votes))


def _seconds(votes: NDArray[np.int32], n_rare: int) -> float:
    """The cost of a coalition. It grows where many sums crowd into a few buckets."""
    random, met = np.random.Generator(np.random.PCG64(0)), 0.0
    for members in random.random((_TRIALS, len(votes))) < 0.5:
        sums = votes[members].sum(axis=0)
        sums = sums.clip(sums[:n_rare].min(), sums[:n_rare].max()) - sums[:n_rare].min()
        buckets = sums * n_rare // (sums.max() + 1)
        met += np.bincount(buckets[:n_rare], minlength=n_rare)[buckets[n_rare:]].sum() / _TRIALS
    return float(5e-8 + 2e-9 * votes.shape[1] + 1.5e-10 * met)


def _count_leads(parts: list[_Part], prefix: int, bits: int) -> NDArray[np.int64]:
    from safe_tui.valuation.kernels.ranks import count_leads

    return np.array([-p.sign * count_leads(own, len(p.rare), prefix, bits) for own, p in parts])
