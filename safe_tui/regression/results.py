"""A fitted regression, as it is signed and stored."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, model_validator

from safe_tui.errors import SafeError
from safe_tui.models.regression import MOST_COEFFICIENTS
from safe_tui.records import Record

_Name = Annotated[str, Field(max_length=500)]
_Figure = Annotated[float, Field(ge=-1e250, le=1e250)]


class FitError(SafeError):
    """The data has no fit that could be reported. It names terms, and never a count or a cell."""


class FalseSumError(FitError):
    def __init__(self) -> None:
        super().__init__(
            "a sum of the regression cannot be that of the patients who were approved.",
            "A site has changed its data, or has sent a false sum. Draft the study again.",
        )


class Coefficient(Record):
    """On the linear scale, and in the column's own units, with a 95% interval."""

    term: _Name
    """`intercept`, a number column's name, or `column=level`."""
    outcome: _Name | None = None
    """Of more than two classes, the one that is set against the first."""
    estimate: _Figure
    std_error: Annotated[_Figure, Field(gt=0)]
    lower: _Figure
    upper: _Figure
    p_value: Annotated[float, Field(ge=0, le=1)]

    @model_validator(mode="after")
    def _lies_in_its_interval(self) -> Self:
        if not self.lower <= self.estimate <= self.upper:
            raise ValueError("an estimate lies outside its interval")
        return self


class Fit(Record):
    coefficients: tuple[Coefficient, ...] = Field(min_length=1, max_length=MOST_COEFFICIENTS)
    references: tuple[_Name, ...] = Field(max_length=MOST_COEFFICIENTS)
    """The `column=level` against which each column's other levels are set.

    A number that is only ever 0 or 1 has `column=0`.
    """
    dropped: tuple[_Name, ...] = Field(max_length=MOST_COEFFICIENTS)
    """The terms that too few patients have. Such a level counts as its column's reference."""
    errors: Literal["model", "cluster-robust"]
    patients: Annotated[StrictInt, Field(ge=1)]
    rows: Annotated[StrictInt, Field(ge=1)]
