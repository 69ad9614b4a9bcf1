"""A fitted regression, as it is signed and stored."""

from typing import Annotated, Literal

from pydantic import Field, StrictInt

from safe_tui.errors import SafeError
from safe_tui.models.regression import MOST_COEFFICIENTS
from safe_tui.records import Record

INTERCEPT = "intercept"
_Name = Annotated[str, Field(max_length=500)]


class FitError(SafeError):
    """The data has no fit that could be reported. It names terms, and never a count or a cell."""


class Coefficient(Record):
    """On the linear scale, and in the column's own units, with a 95% interval."""

    term: _Name
    """`intercept`, a number column's name, or `column=level`."""
    outcome: _Name | None = None
    """Of more than two classes, the one that is set against the first."""
    estimate: float
    std_error: Annotated[float, Field(ge=0)]
    lower: float
    upper: float
    p_value: Annotated[float, Field(ge=0, le=1)]


class Fit(Record):
    coefficients: tuple[Coefficient, ...] = Field(max_length=MOST_COEFFICIENTS)
    references: tuple[_Name, ...] = Field(max_length=MOST_COEFFICIENTS)
    """The `column=level` against which each column's other levels are set.

    A number that is only ever 0 or 1 has `column=0`.
    """
    dropped: tuple[_Name, ...] = Field(max_length=MOST_COEFFICIENTS)
    """The terms that too few patients have. Such a level counts as its column's reference."""
    errors: Literal["model", "cluster-robust"]
    patients: Annotated[StrictInt, Field(ge=1)]
    rows: Annotated[StrictInt, Field(ge=1)]
