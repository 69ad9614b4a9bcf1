"""The axes of charts."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

_STEPS = (1, 2, 5, 10)
_TICKS = 5
_MOST_POWER = 4
_MOST = 1e100
"""A false result may hold any figure, and its failed audit must still be reported."""


@dataclass(frozen=True)
class Axis:
    """A range that ends on round figures."""

    low: float
    high: float
    step: float

    @classmethod
    def over(cls, figures: Iterable[float], least_step: float = 1e-4) -> Self:
        figures = [min(max(figure, -_MOST), _MOST) for figure in figures]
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
        return [(self.at(figure), f"{figure:z,.{decimals}f}") for figure in figures]


@dataclass(frozen=True)
class RatioAxis:
    """A logarithmic range around 1, on which a half and a double are equally far from it."""

    marks: tuple[float, ...]

    @classmethod
    def over(cls, ratios: Iterable[float]) -> Self:
        """It reaches no further than 10,000 either way, so that one ratio cannot hide the rest."""
        most = 10.0**_MOST_POWER
        ratios = [min(max(ratio, 1 / most), most) for ratio in (1, *ratios)]
        powers = range(-_MOST_POWER, _MOST_POWER + 1)
        for marks in (
            (0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 1.75, 2),
            (0.125, 0.25, 0.5, 1, 2, 4, 8, 16),
            [float(f"{step}e{power}") for power in powers for step in (1, 2, 5)],
            [float(f"{step}e{power}") for power in powers for step in (1, 3)],
            [float(f"1e{power}") for power in powers],
            [float(f"1e{power}") for power in powers[::2]],
        ):
            below = [mark for mark in marks if mark <= min(ratios) and mark < 1]
            above = [mark for mark in marks if mark >= max(ratios) and mark > 1]
            kept = [mark for mark in marks if below and above and below[-1] <= mark <= above[0]]
            if 0 < len(kept) <= _TICKS + 2:
                break
        return cls(tuple(kept))

    def at(self, ratio: float) -> float:
        if ratio <= 0:
            return -math.inf
        low, high = math.log(self.marks[0]), math.log(self.marks[-1])
        return round(100 * (math.log(ratio) - low) / (high - low), 2)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        return [(self.at(mark), f"{mark:,g}") for mark in self.marks]
