"""Statistics over test rows. Each row is a game of its own, and a value is their weighted mean."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from safe_tui.valuation.scoring import Accuracy, Brier

Floats = NDArray[np.float64]

MIN_ROWS = 20  # fewer give no interval, and their mean would say too much about each patient
Z95 = 1.959963984540054
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Estimate:
    """A mean for each site, and how those would vary together over other test sets."""

    mean: Floats
    covariance: Floats

    @property
    def margin(self) -> Floats:
        """Half of each 95% interval."""
        return np.asarray(Z95 * np.sqrt(self.covariance.diagonal()))

    def beats(self, z: float = Z95) -> NDArray[np.bool_]:
        """[i, j]: site i is surely above site j. Pairing by row cancels what they share."""
        variances = self.covariance.diagonal()
        spread = np.sqrt(np.maximum(variances[:, None] + variances - 2 * self.covariance, 0))
        return np.asarray(self.mean[:, None] - self.mean > z * spread + _ROUNDING)

    def tiers(self) -> list[int]:
        """Tier 1 is the best. A tier runs down until a site is surely below one of its members."""
        beats, tiers = self.beats(), [0] * len(self.mean)
        tier, members = 1, list[int]()
        for site in np.argsort(-self.mean.round(12), kind="stable").tolist():
            if beats[members, site].any():
                tier, members = tier + 1, []
            members.append(site)
            tiers[site] = tier
        return tiers

    def ranks(self) -> list[tuple[int, int]]:
        """The best and the worst rank that each site could hold."""
        beats = self.beats()
        best, worst = 1 + beats.sum(axis=0), len(beats) - beats.sum(axis=1)
        return list(zip(best.tolist(), worst.tolist(), strict=True))


def estimate(scorer: Accuracy | Brier, by_row: Floats) -> Estimate:
    """The covariance is what resampling rows (within classes, if balanced) converges to."""
    weights, strata = scorer.row_weights(), scorer.part_of_row
    mean = (weights[:, None] * by_row).sum(axis=0)
    deviations = by_row - mean  # stays for a class of one row, which has no spread of its own
    for stratum in np.flatnonzero(np.bincount(strata) > 1):
        rows = by_row[strata == stratum]
        deviations[strata == stratum] = (rows - rows.mean(axis=0)) / np.sqrt(1 - 1 / len(rows))
    deviations *= weights[:, None]
    return Estimate(mean, deviations.T @ deviations)


def large_sets(of_row: NDArray[np.int64]) -> list[int]:
    """The sets that may be shown. The others are shown as one rest, or not at all.

    The whole less the shown sets gives away the rest, so the rest too must be large or empty.
    """
    counts = np.bincount(of_row)
    shown = [int(s) for s in np.argsort(counts, kind="stable") if counts[s] >= MIN_ROWS]
    if 0 < len(of_row) - counts[shown].sum() < MIN_ROWS:
        shown = shown[1:]
    return sorted(shown)
