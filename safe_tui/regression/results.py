"""A fitted regression, as it is signed and stored."""

from typing import Annotated, Literal

from pydantic import Field, StrictInt

from safe_tui.records import Record

MOST_COEFFICIENTS = 500
INTERCEPT = "intercept"
Term = Annotated[str, Field(max_length=500)]


class Coefficient(Record):
    """On the linear scale, and in the column's own units, with a 95% interval."""

    term: Term
    """`intercept`, a number column's name, or `column=level`."""
    outcome: Term | None = None
    """Of more than two classes, the one that is set against the first."""
    estimate: float
    std_error: Annotated[float, Field(ge=0)]
    lower: float
    upper: float
    p_value: Annotated[float, Field(ge=0, le=1)]


class Fit(Record):
    coefficients: tuple[Coefficient, ...] = Field(max_length=MOST_COEFFICIENTS)
    references: tuple[Term, ...]
    """The `column=level` against which each column's other levels are set."""
    dropped: tuple[Term, ...]
    """The terms that too few patients have. Such a level counts as its column's reference."""
    errors: Literal["model", "cluster-robust"]
    patients: Annotated[StrictInt, Field(ge=1)]
    rows: Annotated[StrictInt, Field(ge=1)]
