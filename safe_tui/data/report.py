"""A site's report on its own data, before anything is approved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.dataset import Dataset
from safe_tui.data.findings import FLOOR, Finding
from safe_tui.text import counted


@dataclass(frozen=True)
class Report:
    """It quotes cells and file names, and counts patients: it is for the site's screen alone."""

    data: Dataset
    left_out: int
    classes: dict[str, int]
    details: tuple[str, ...]  # lines that only this kind of data has

    @property
    def rows(self) -> int:
        return len(self.data.labels)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.data.findings

    def summary(self) -> list[str]:
        counts = [f"{name} {count:,}" for name, count in self.classes.items()]
        if len(self.classes) == 2:
            (negative, negatives), (positive, positives) = self.classes.items()
            counts = [
                f"{counted(negatives, 'negative')} ({negative})",
                f"{counted(positives, 'positive')} ({positive})",
            ]
        return [
            f"Rows: {self.rows:,} usable, {self.left_out:,} left out",
            f"Classes: {', '.join(counts)}",
            *self.details,
        ]


def class_counts(labels: NDArray[np.int64], names: Sequence[str]) -> dict[str, int]:
    return dict(zip(names, np.bincount(labels, minlength=len(names)).tolist(), strict=True))


def small_classes(classes: Mapping[str, int]) -> list[Finding]:
    small = [f"{name} ({count})" for name, count in classes.items() if count < FLOOR]
    cause = f"Classes with fewer than {FLOOR} rows: {', '.join(small)}."
    return [Finding.notice("small-classes", cause)] if small else []
