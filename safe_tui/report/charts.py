"""The geometry of the report's charts. The template draws them as inline SVG."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from safe_tui.outcomes.performance import Bin

_STEPS = (1, 2, 5, 10)
_TICKS = 5


@dataclass(frozen=True)
class Axis:
    """A range that ends on round figures."""

    low: float
    high: float
    step: float

    @classmethod
    def over(cls, figures: Iterable[float], least_step: float = 1e-4) -> Self:
        figures = list(figures)
        low, high = min(figures), max(figures)
        rough = max((high - low) / _TICKS, least_step)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(each * power for each in _STEPS if each * power >= rough * (1 - 1e-9))
        first, last = math.floor(low / step), math.ceil(high / step)
        return cls(first * step, max(last, first + 1) * step, step)

    def at(self, figure: float) -> float:
        """From 0 at the low end to 100 at the high end."""
        return round(100 * (figure - self.low) / (self.high - self.low), 2)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Each tick's place and label."""
        count = round((self.high - self.low) / self.step)
        decimals = max(0, -math.floor(math.log10(self.step) + 1e-9))
        figures = (self.low + number * self.step for number in range(count + 1))
        return [(self.at(figure), f"{figure:z.{decimals}f}") for figure in figures]


@dataclass(frozen=True)
class Curve:
    """A score by round."""

    title: str
    points: Sequence[tuple[int, float]]

    @property
    def x(self) -> Axis:
        return Axis.over([0, self.points[-1][0]], least_step=1)

    @property
    def y(self) -> Axis:
        return Axis.over((score for _, score in self.points), least_step=0.005)


@dataclass(frozen=True)
class CalibrationPlot:
    """Both axes have one range, so that the diagonal is where predictions come true."""

    bins: Sequence[Bin]

    @property
    def axis(self) -> Axis:
        figures = (figure for each in self.bins for figure in (each.predicted, each.observed))
        return Axis.over([0, *figures], least_step=0.01)
