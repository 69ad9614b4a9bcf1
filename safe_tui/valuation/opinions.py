"""What a judge says of the heads, from its own test rows. Every site reads it, so it is rounded."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from safe_tui.records import Record
from safe_tui.valuation.limits import NUMBER_REACH, SAMPLERS, Method, Per

DECIMALS = 4
LEAST_WEIGHT = 10.0**-DECIMALS  # that of a judge whose events form no comparable pair
_LARGEST = 2 * (2 * NUMBER_REACH) ** 2  # twice the worst squared error, for a spread or a sample
Figure = Annotated[float, Field(ge=-_LARGEST, le=_LARGEST)]
Figures = tuple[Figure, ...]
"""One for each player."""


def coarse_decimals(patients: int) -> int:
    """Only the values need every decimal. The rest keeps about as many as the patients warrant."""
    return min(DECIMALS, len(str(patients)))


class Spread(Record):
    """How some figures would vary together, as two standard errors for each.

    One is the part that moves with their sum, and one is the rest. That keeps all that a share's
    interval needs, and tells far less of the patients than a whole covariance.
    """

    common: Figures
    own: Figures

    @classmethod
    def of(cls, covariance: NDArray[np.float64]) -> Self:
        common = covariance.sum(axis=1) / np.sqrt(max(covariance.sum(), 1e-14))
        own = np.sqrt(np.maximum(covariance.diagonal() - common**2, 0))
        return cls(common=_two_digits(common), own=_two_digits(own))

    def covariance(self) -> NDArray[np.float64]:
        """The rests sum to 0. They are taken as independent but for that."""
        wanted = free = np.square(self.own) + 1e-18
        for _ in range(20):
            free = wanted / np.maximum(1 - free / free.sum(), 1e-3)
        rests = np.diag(free) - np.outer(free, free) / free.sum()
        return np.asarray(np.outer(self.common, self.common) + rests)


def _two_digits(figures: NDArray[np.float64]) -> tuple[float, ...]:
    return tuple(float(f"{figure:.2g}") + 0.0 for figure in figures.round(6))


class Values(Record):
    """Under one rule."""

    engine: Method
    values: Figures
    sampling_errors: Figures | None = None
    partners: Annotated[int, Field(ge=1)] | None = None

    @model_validator(mode="after")
    def _is_sampled_or_not(self) -> Self:
        if (self.engine in SAMPLERS) != (self.sampling_errors is not None):
            raise ValueError("sampled values, and no others, have errors")
        return self


class Opinion(Record):
    weight: Annotated[float, Field(ge=LEAST_WEIGHT)]
    """Its rows. Under a metric of pairs, its pairs over its rows."""
    per_site: Values
    per_patient: Values
    alone: Figures
    leave_one_out: Figures
    chance: Figure
    """What the ensemble scores with the labels shuffled."""
    site_spread: Spread
    patient_spread: Spread | None = None
    """Where that rule divides the money."""
    gain_spread: Spread
    """Under the rule that divides the money, as is that from the heads' noise."""
    noise_spread: Spread | None = None
    alone_spread: Spread | None = None
    joining_spread: Spread | None = None

    def under(self, per: Per) -> Values:
        return self.per_site if per == "site" else self.per_patient

    def spread(self, per: Per) -> Spread:
        """Of the values."""
        return self.patient_spread if per == "patient" and self.patient_spread else self.site_spread

    @model_validator(mode="after")
    def _covers_each_player(self) -> Self:
        if len(set(_lengths(self))) > 1:
            raise ValueError("its lists differ in length")
        return self


def _lengths(record: Record) -> Iterator[int]:
    for _, part in record:
        if isinstance(part, Record):
            yield from _lengths(part)
        elif isinstance(part, tuple):
            yield len(part)


@dataclass(frozen=True)
class Panel:
    opinions: Mapping[str, Opinion]
    """By judge."""

    @cached_property
    def weights(self) -> NDArray[np.float64]:
        weights = np.array([opinion.weight for opinion in self.opinions.values()])
        return np.asarray(weights / weights.sum())

    def mean(self, figures: Callable[[Opinion], Sequence[float]]) -> NDArray[np.float64]:
        return np.asarray(self.weights @ np.array([*map(figures, self.opinions.values())]))

    def covariance(
        self, spread: Callable[[Opinion], Spread | None], power: int = 2
    ) -> NDArray[np.float64] | None:
        """Of the mean, where every judge gives a spread. Judges' patients are independent."""
        spreads = [each for each in map(spread, self.opinions.values()) if each]
        if len(spreads) < len(self.opinions):
            return None
        return np.tensordot(self.weights**power, [each.covariance() for each in spreads], 1)

    def values(self, per: Per) -> NDArray[np.float64]:
        return self.mean(lambda opinion: opinion.under(per).values)
