"""How good a model is, and for whom, as it is signed and stored."""

from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from safe_tui.outcomes.figures import Amount, Enough
from safe_tui.outcomes.figures import Figures as Figures
from safe_tui.records import Record
from safe_tui.study.schema import MAX_HORIZONS, MAX_NAME_LENGTH

BINS = 5
MOST_SUBGROUPS = 20
DECIMALS = 3

Withheld = Literal["few-patients", "inconsistent", "few-sites"]
"""Why the judges' sum is not published."""


class Measure(NamedTuple):
    """A figure as people read it. It is None where these patients do not define it."""

    key: str
    title: str
    meaning: str
    figure: float | None
    interval: tuple[float, float] | None = None
    knowing_nothing: float | None = None
    """The score of giving every patient the same answer."""
    ideal: float | None = None
    """Only a measure of calibration has one."""
    decimals: int = DECIMALS


class Subgroup(Record):
    name: Annotated[str, Field(max_length=MAX_NAME_LENGTH)]
    figures: Figures


class Bin(Record):
    """A point of a calibration curve: a risk, or a mean in the label's own units."""

    rows: Enough
    predicted: Amount
    observed: Amount
    interval: tuple[Amount, Amount] | None = None
    """Of what was observed."""
    horizon: Amount | None = None
    """The time by which a risk of survival counts."""


class Performance(Record):
    overall: Figures
    subgroups: tuple[Subgroup, ...] = Field((), max_length=MOST_SUBGROUPS)
    calibration: tuple[Bin, ...] = Field((), max_length=BINS * MAX_HORIZONS)
    """By band of prediction."""
    horizons: tuple[Bin, ...] = Field((), max_length=MAX_HORIZONS)
    """Of all patients together, for survival."""

    def sets(self) -> Iterator[Figures]:
        yield self.overall
        yield from (group.figures for group in self.subgroups)


class Difference(Record):
    """By how much one model is better than another on the same patients."""

    title: str
    """Of the measure."""
    gain: float
    """Above 0 where the first is better, whichever way the measure runs."""
    interval: tuple[float, float]
    decimals: int = DECIMALS
