"""How good a model is, and for whom, as it is signed and stored."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, StrictInt, model_validator

from safe_tui.findings import FLOOR
from safe_tui.records import Record
from safe_tui.study.schema import MAX_CLASSES, MAX_NAME_LENGTH

BINS = 5
MOST_SUBGROUPS = 20
MOST_SLOPE = 16

Part = Annotated[float, Field(ge=0, le=1)]
Size = Annotated[StrictInt, Field(ge=0, lt=2**40)]
ByClass = Annotated[tuple[Size, ...], Field(min_length=2, max_length=MAX_CLASSES)]
Withheld = Literal["few-patients", "inconsistent", "few-sites"]
"""Why the judges' sum is not published."""


class Measure(NamedTuple):
    """A figure as people read it. It is None where these patients do not define it."""

    key: str
    title: str
    figure: float | None
    knowing_nothing: float | None
    """The score of giving every patient the same answer."""
    interval: tuple[float, float] | None = None


class Figures(Record):
    """The model's measures on one set of patients."""

    patients: Annotated[Size, Field(ge=FLOOR)]
    class_rows: ByClass
    class_patients: ByClass
    auroc: Part | None
    auroc_interval: tuple[Part, Part] | None
    sensitivity: Part | None
    specificity: Part | None
    accuracy: Part
    brier: Annotated[float, Field(ge=0, le=2)]
    calibration_slope: Annotated[float, Field(ge=-MOST_SLOPE, le=MOST_SLOPE)] | None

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

    def measures(self, threshold: float) -> list[Measure]:
        """The headline is first. To know nothing is to give everyone the share of each class."""
        shares = [rows / self.rows for rows in self.class_rows]
        is_binary, spread = len(shares) == 2, 1 - sum(share**2 for share in shares)
        flags_all = float(shares[1] >= threshold)
        at_threshold = [
            Measure("sensitivity", "sensitivity", self.sensitivity, flags_all),
            Measure("specificity", "specificity", self.specificity, 1 - flags_all),
        ]
        return [
            Measure("auroc", "AUROC", self.auroc, 0.5, self.auroc_interval),
            *(at_threshold if is_binary else ()),
            Measure("accuracy", "accuracy", self.accuracy, max(shares)),
            Measure("brier", "Brier score", self.brier, spread / 2 if is_binary else spread),
            Measure("calibration_slope", "calibration slope", self.calibration_slope, None),
        ]


class Subgroup(Record):
    name: Annotated[str, Field(max_length=MAX_NAME_LENGTH)]
    figures: Figures


class Bin(Record):
    """A point of the calibration curve."""

    rows: Annotated[Size, Field(ge=FLOOR)]
    predicted: Part
    observed: Part


class Performance(Record):
    overall: Figures
    subgroups: tuple[Subgroup, ...] = Field((), max_length=MOST_SUBGROUPS)
    calibration: tuple[Bin, ...] = Field((), max_length=BINS)
    """Of the second of two classes, or else of the likeliest class."""

    def fits(self, classes: int) -> bool:
        sets = (self.overall, *(group.figures for group in self.subgroups))
        return all(len(figures.class_rows) == classes for figures in sets)


class Difference(Record):
    """By how much one model is better than another on the same patients."""

    title: str
    """Of the measure."""
    gain: float
    """Above 0 where the first is better, whichever way the measure runs."""
    interval: tuple[float, float]
