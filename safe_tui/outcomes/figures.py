"""A model's measures on one set of patients, as they are signed, for each outcome."""

from typing import Annotated, Self, TypeAlias

from pydantic import Field, StrictBool, StrictInt, model_validator

from safe_tui.findings import FLOOR
from safe_tui.records import Record
from safe_tui.study.schema import MAX_CLASSES

MOST_SLOPE = 16
MOST_RATIO = 1000

Part = Annotated[float, Field(ge=0, le=1)]
Size = Annotated[StrictInt, Field(ge=0, lt=2**40)]
Enough = Annotated[Size, Field(ge=FLOOR)]
ByClass = Annotated[tuple[Size, ...], Field(min_length=2, max_length=MAX_CLASSES)]
Slope = Annotated[float, Field(ge=-MOST_SLOPE, le=MOST_SLOPE)]
Ratio = Annotated[float, Field(ge=0, le=MOST_RATIO)]
Amount = Annotated[float, Field(ge=-1e150, le=1e150)]
Length = Annotated[float, Field(ge=0, le=1e150)]


class ClassFigures(Record):
    patients: Enough
    class_rows: ByClass
    class_patients: ByClass
    auroc: Part | None
    auroc_interval: tuple[Part, Part] | None
    sensitivity: Part | None
    specificity: Part | None
    accuracy: Part
    brier: Annotated[float, Field(ge=0, le=2)]
    observed_to_expected: Ratio | None
    observed_to_expected_interval: tuple[Ratio, Ratio] | None
    calibration_slope: Slope | None

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        for rows, patients in zip(self.class_rows, self.class_patients, strict=True):
            if not (rows == patients == 0 or FLOOR <= patients <= rows):
                raise ValueError(f"a class has fewer than {FLOOR} patients, or than rows")
        if not max(self.class_patients) <= self.patients <= sum(self.class_patients):
            raise ValueError("the classes do not hold the patients")
        if (self.auroc is None) != (self.auroc_interval is None):
            raise ValueError("an AUROC comes with its interval")
        return self

    @property
    def rows(self) -> int:
        return sum(self.class_rows)

    @property
    def events(self) -> int | None:
        """The patients of the second of two classes."""
        return self.class_patients[1] if len(self.class_patients) == 2 else None


class NumberFigures(Record):
    """In the label's own units. An error is the prediction less the label."""

    patients: Enough
    rows: Enough
    mean: Amount
    deviation: Length
    """Of the labels, over the rows."""
    rmse: Length
    rmse_interval: tuple[Length, Length]
    mae: Length
    mae_interval: tuple[Length, Length]
    r2: Annotated[Amount, Field(le=1)] | None
    r2_interval: tuple[Amount, Amount] | None
    mean_error: Amount
    mean_error_interval: tuple[Amount, Amount]
    calibration_slope: Slope | None
    calibration_slope_interval: tuple[Amount, Amount] | None
    decimals: Annotated[StrictInt, Field(ge=-150, le=150)]
    """To which the figures in the label's units are shown."""
    has_outliers: StrictBool
    """Whether a judge drew in labels or predictions that lay far beyond all its others."""

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.patients > self.rows:
            raise ValueError("there are more patients than rows")
        return self

    @property
    def events(self) -> None:
        return None


class SurvivalFigures(Record):
    patients: Enough
    rows: Enough
    events: Size
    """The patients who had the event, at any time."""
    pairs_per_row: Annotated[float, Field(ge=0, le=2**40)]
    """Of comparable pairs, to two digits. This is a judge's weight in the C-index."""
    c_index: Part | None
    c_index_interval: tuple[Part, Part] | None
    observed_to_expected: Ratio | None
    observed_to_expected_interval: tuple[Ratio, Ratio] | None
    calibration_slope: Slope | None

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if not self.events <= self.patients <= self.rows:
            raise ValueError("there are more events than patients, or more patients than rows")
        if any(0 < count < FLOOR for count in (self.events, self.patients - self.events)):
            raise ValueError(f"fewer than {FLOOR} patients have the event, or lack it")
        if (self.c_index is None) != (self.c_index_interval is None):
            raise ValueError("a C-index comes with its interval")
        return self


Figures: TypeAlias = ClassFigures | NumberFigures | SurvivalFigures
