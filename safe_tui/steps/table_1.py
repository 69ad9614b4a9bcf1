"""Table 1 as the ledger holds it. Its names are the study's, so it has only figures."""

import math
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, StrictInt, model_validator

from safe_tui.findings import FLOOR
from safe_tui.ledger.statements import Combined, Count
from safe_tui.records import Record
from safe_tui.study.schema import MAX_CATEGORIES, MAX_COLUMNS

Counts = Annotated[
    tuple[Annotated[StrictInt, Field(ge=0, lt=2**53)] | None, ...],
    Field(min_length=2, max_length=MAX_CATEGORIES + 1),
]
"""They divide the patients among them. None is a count that is withheld."""


class Column(Record):
    counts: Counts
    """Of each category, or of 0 and of 1, or of all numbers; and last, of missing values."""
    mean: float | None = None
    deviation: Annotated[float, Field(gt=0)] | None = None
    decimals: Annotated[StrictInt, Field(ge=-200, le=200)] = 0
    """To which those two are rounded."""


class LeftOutRows(Record):
    """Of all the sites' files. None is a count of rows that too few patients have."""

    no_label: Annotated[StrictInt, Field(ge=0, lt=2**53)] | None = 0
    incomplete: Annotated[StrictInt, Field(ge=0, lt=2**53)] | None = 0

    @model_validator(mode="after")
    def _keeps_the_floor(self) -> Self:
        if any(rows and rows < FLOOR for _, rows in self):
            raise ValueError(f"a count is under {FLOOR}")
        return self


class Table(Record):
    patients: Annotated[Count, Field(ge=FLOOR)]
    rows: Count
    outcomes: Counts | tuple[()]
    """Of each class, or without and with the event. A label that is a number has none."""
    measure: Column | None = None
    """That label, or the follow-up time."""
    columns: tuple[Column, ...] = Field(max_length=MAX_COLUMNS)
    left_out: LeftOutRows = LeftOutRows()

    @model_validator(mode="after")
    def _keeps_the_floor(self) -> Self:
        """So that no party takes a small count into its ledger, whoever signed it."""
        columns = filter(None, (self.measure, *self.columns))
        for counts in filter(None, (self.outcomes, *(column.counts for column in columns))):
            shown = [count for count in counts if count is not None]
            rest = self.patients - sum(shown)
            adds_up = rest >= FLOOR if None in counts else rest == 0
            if not adds_up or any(0 < count < FLOOR for count in shown):
                raise ValueError(f"its counts do not add up, or one is under {FLOOR}")
        return self


class Described(Combined):
    """It has no digest of the sum, which would confirm a guess at the withheld counts."""

    formats: ClassVar = (2,)
    kind: Literal["described"] = "described"
    table: Table | None
    """None where the sum cannot be that of the approved rows, or has too few patients."""


def suppressed(counts: Sequence[int]) -> tuple[int | None, ...]:
    """Withhold each small count, with enough others that the total does not give it back.

    The others are the zeros, and large counts from the last backwards: a choice by size would
    bound the small ones. They go on to twice the floor, since 11 could only be 10 and 1.
    """
    if not any(0 < count < FLOOR for count in counts):
        return tuple(counts)
    shown = [at for at, count in enumerate(counts) if count >= FLOOR][:-1]
    while shown and sum(counts) - sum(counts[at] for at in shown) < 2 * FLOOR:
        shown.pop()
    return tuple(count if at in shown else None for at, count in enumerate(counts))


def decimals_for(deviation: float) -> int:
    """Figures are rounded at the second digit of the deviation."""
    return 1 - math.floor(math.log10(float(f"{deviation:.2g}")))
