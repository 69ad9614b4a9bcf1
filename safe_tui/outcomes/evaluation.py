"""How an outcome says how good a model is: at one judge, over all judges, and on a test set."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from safe_tui.models.tensors import Layout, Tensors
from safe_tui.outcomes.outcome import Sample
from safe_tui.outcomes.performance import Difference, Figures, Performance, Withheld

Subgroups = Mapping[str, NDArray[np.bool_]]
"""The rows of each. A row is in one at most."""


class Pooled(NamedTuple):
    performance: Performance | None
    classes: tuple[int, ...] | None
    """The test rows of each class, or the nearest counts that may be published, if any."""
    withheld: Withheld | None
    """Where this is set, nothing in `performance` comes from the sum."""


class Evaluation(ABC):
    """What returns None has too few patients."""

    @abstractmethod
    def layout(self, subgroups: int) -> Layout:
        """Of the totals."""

    @abstractmethod
    def totals(self, sample: Sample, subgroups: Subgroups) -> Tensors:
        """A judge's part of the sum. It may hold small cells."""

    @abstractmethod
    def of_judge(self, sample: Sample) -> Figures | None:
        """For a judge's own report: no curve, and coarse."""

    @abstractmethod
    def of_test_set(self, sample: Sample, subgroups: Subgroups) -> Performance | None:
        """What the sum would publish, were these the rows of its only judge."""

    @abstractmethod
    def pool(
        self, total: Tensors, subgroups: Sequence[str], reported: Sequence[Figures], rows: int
    ) -> Pooled:
        """`total` may be any numbers. Its judges have `reported` these, and declared `rows`."""

    @abstractmethod
    def of_reports(self, reported: Sequence[Figures]) -> Performance | None:
        """All together, as far as that follows from the judges' own figures."""

    @abstractmethod
    def compare(self, first: Sample, second: Sample) -> Difference | None:
        """Of two models on the same rows, with a paired 95% interval by patient."""
