"""From values to shares of the money: what is divided, among whom, and how sure each share is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from safe_tui.errors import InputError
from safe_tui.valuation.evidence import Floats
from safe_tui.valuation.limits import Per
from safe_tui.valuation.resampling import generator, normal_draws
from safe_tui.valuation.results import (
    WHY_EQUAL,
    Assessment,
    Portion,
    Valuation,
    WhyEqual,
    shares_of,
)

_DRAWS = 4_000
_RIDGE = 1e-6  # of the mean variance, so that a covariance of low rank has a stable root


@dataclass(frozen=True)
class Gains:
    """The values under one rule, and each less its part of what the baseline scores."""

    valuation: Valuation
    gains: Sequence[Fraction]


@dataclass(frozen=True)
class Appraisal:
    """All that takes time. It lacks only who took part, which is known once training is over."""

    assessment: Assessment
    by_rule: Mapping[Per, Gains] | None = None  # None in format 1, whose shares are final
    covariance: list[list[float]] | None = None  # of the gains that divide the money
    seed: int = 0
    unit: float = 1.0  # that of the metric

    def divide(self, took_part: Mapping[str, float] | None = None) -> Assessment:
        """`took_part` scales the gain of each site, or owner, by a number from 0 to 1."""
        found = self.assessment
        if self.by_rule is None:
            return found
        parts = _checked([site.name for site in found.sites], took_part)
        sites = [dict[str, Any]() for _ in parts]
        for per, rule in self.by_rule.items():
            shares, _ = _shares(rule.gains, parts, found.why_equal, self.unit)
            for site, own, share in zip(sites, rule.valuation.sites, shares, strict=True):
                error = own.sampling_error
                site[f"per_{per}"] = Portion(value=own.value, share=share, sampling_error=error)
        gains = self.by_rule[found.valuation.per].gains
        shares, why = _shares(gains, parts, found.why_equal, self.unit)
        for site, gain, share, part in zip(sites, gains, shares, parts, strict=True):
            site.update(gain=float(gain), share=share, took_part=part if took_part else None)
        if self.covariance is not None and not why:
            means, covariance = np.array(gains, float), np.array(self.covariance)
            ends = _intervals(
                means / self.unit, covariance / self.unit**2, np.array(parts), self.seed
            )
            for site, share, (low, high) in zip(sites, shares, ends.tolist(), strict=True):
                site["share_interval"] = (min(low, share), max(high, share))
        pairs = zip(found.sites, sites, strict=True)
        changes = {
            "sites": tuple(site.model_copy(update=update) for site, update in pairs),
            "equal_shares": bool(why),
            "why_equal": why,
            "warnings": (*found.warnings, WHY_EQUAL[why]) if why else found.warnings,
        }
        return found.model_copy(update=changes)


def _checked(names: Sequence[str], took_part: Mapping[str, float] | None) -> list[float]:
    if not took_part:
        return [1.0] * len(names)
    if wrong := [name for name in names if not 0 <= took_part.get(name, -1) <= 1]:
        raise InputError(
            f"took_part has no number from 0 to 1 for {wrong[0]!r}.",
            "Give one for each site, or for each owner if the game has owners.",
        )
    return [float(took_part[name]) for name in names]


def _shares(
    gains: Sequence[Fraction], parts: Sequence[float], why: WhyEqual | None, unit: float
) -> tuple[list[float], WhyEqual | None]:
    if why:
        return [1 / len(gains)] * len(gains), why
    pairs = zip(gains, parts, strict=True)
    earned = [max(gain, Fraction(0)) * Fraction(part) for gain, part in pairs]
    if shares := shares_of(earned, unit):
        return [float(share) for share in shares], None
    return _among_those_who_came(np.array(parts)).tolist(), "no-part"


def _among_those_who_came(parts: Floats) -> Floats:
    came = (parts > 0) | (not parts.any())
    return np.asarray(came / came.sum())


def _intervals(gains: Floats, covariance: Floats, parts: Floats, seed: int) -> Floats:
    """(players, 2): the middle 95% of the shares that normal draws of the gains lead to."""
    n = len(gains)
    root = np.linalg.cholesky(covariance + (_RIDGE * covariance.trace() / n + 1e-18) * np.eye(n))
    drawn = gains + normal_draws(generator(seed, "shares"), _DRAWS, n) @ root.T
    earned = np.maximum(drawn, 0) * parts
    earned[~earned.any(axis=1)] = _among_those_who_came(parts)
    return np.quantile(earned / earned.sum(axis=1, keepdims=True), [0.025, 0.975], axis=0).T
