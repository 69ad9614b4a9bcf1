"""A site's report on its own data, before anything is approved."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from safe_tui.records import Record
from safe_tui.text import counted

_FEW_ROWS = 10


class Report(Record):
    """It quotes cells and file names, and counts patients: it is for the site's screen alone."""

    rows: int
    left_out: int
    classes: dict[str, int]
    details: tuple[str, ...]  # lines that only this kind of data has
    notices: tuple[str, ...]  # how the data was read
    warnings: tuple[str, ...]  # what deserves a second look

    def lines(self) -> list[str]:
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
            *(f"Note: {notice}" for notice in self.notices),
            *(f"Warning: {warning}" for warning in self.warnings),
        ]


def class_counts(labels: NDArray[np.int64], names: Sequence[str]) -> dict[str, int]:
    return dict(zip(names, np.bincount(labels, minlength=len(names)).tolist(), strict=True))


def rare_classes(classes: Mapping[str, int]) -> list[str]:
    return [
        f"The class {name} has {'only ' + counted(count, 'row') if count else 'no rows'}."
        for name, count in classes.items()
        if count < _FEW_ROWS
    ]
