"""How an outcome says how good a model is: at one judge, over all judges, and on a test set."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from safe_tui.models.tensors import Layout, Tensors
from safe_tui.outcomes.outcome import Sample
from safe_tui.outcomes.performance import (
    DECIMALS,
    Bin,
    Difference,
    Figures,
    Measure,
    Performance,
    Withheld,
)

Subgroups = Mapping[str, NDArray[np.bool_]]
"""The rows of each. A row is in one at most."""
Own = TypeVar("Own", bound=Figures)


class Pooled(NamedTuple):
    performance: Performance | None
    classes: tuple[int, ...] | None
    """The test rows of each class, or the nearest counts that may be published, if any."""
    withheld: Withheld | None
    """Where this is set, nothing in `performance` comes from the sum."""


class Words(NamedTuple):
    """What people are told beside the figures."""

    legend: str
    quantity: str
    """What a calibration curve shows, after 'Predicted' and 'Observed'."""
    bands: str
    """How the points of that curve are made, in sentences."""
    too_few: str
    """When a set has no figures, after 'if' or 'because'."""
    within_sites: str
    """How the judges' figures differ from those of one test set, in sentences."""
    events: str | None = None
    """The heading of `Figures.events`."""


class Evaluation(ABC, Generic[Own]):
    """What returns None has too few patients."""

    is_risk: ClassVar[bool] = True
    """Whether the points of a curve are risks, and not in the label's units."""

    @abstractmethod
    def layout(self, subgroups: int) -> Layout:
        """Of the totals."""

    @abstractmethod
    def totals(self, sample: Sample, subgroups: Subgroups) -> Tensors:
        """A judge's part of the sum. It may hold small cells."""

    @abstractmethod
    def of_judge(self, sample: Sample) -> Own | None:
        """For a judge's own report: no curve, and coarse."""

    @abstractmethod
    def of_test_set(self, sample: Sample, subgroups: Subgroups) -> Performance | None:
        """Of rows that are all in one place."""

    @abstractmethod
    def pool(
        self, total: Tensors, subgroups: Sequence[str], reported: Sequence[Own], rows: int
    ) -> Pooled:
        """`total` may be any numbers. Its judges have `reported` these, and declared `rows`."""

    @abstractmethod
    def of_reports(self, reported: Sequence[Own]) -> Performance | None:
        """All together, as far as that follows from the judges' own figures."""

    def classes_of_all(
        self, of_sum: Pooled, reported: Sequence[Own], rows: int
    ) -> tuple[int, ...] | None:
        """They set the baseline of values on all `rows`, so those of some judges will not do."""
        return None

    @abstractmethod
    def compare(self, first: Sample, second: Sample) -> Difference | None:
        """Of two models on the same rows, with a paired 95% interval by patient."""

    @abstractmethod
    def accepts(self, figures: Figures) -> bool:
        """Whether these are of the study's outcome. No other method takes any others."""

    def accepts_point(self, point: Bin) -> bool:
        figures = (point.predicted, point.observed, *(point.interval or ()))
        return point.horizon is None and (not self.is_risk or all(0 <= f <= 1 for f in figures))

    def fits(self, found: Performance) -> bool:
        points = (*found.calibration, *found.horizons)
        return all(map(self.accepts, found.sets())) and all(map(self.accepts_point, points))

    def fits_classes(self, said: Pooled, declared_rows: int) -> bool:
        return said.classes is None

    @abstractmethod
    def measures(self, figures: Own) -> list[Measure]:
        """The headline is first."""

    def point_decimals(self, overall: Own) -> int:
        return DECIMALS

    @property
    @abstractmethod
    def words(self) -> Words: ...

    def notes(self, sets: Sequence[Own], found: Performance | None) -> Iterable[str]:
        """On what these figures lack."""
        return ()
