"""The study's side of a mapping: the columns that it reads, and the codes that each may hold."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from safe_tui.cells.categories import ABSENT, UNKNOWN, Matcher, truth_of
from safe_tui.cells.numbers import parse_number, split_limit
from safe_tui.cells.spellings import MISSING
from safe_tui.data.mapping.entries import MISSING_VALUE
from safe_tui.data.split import TEST, TRAIN, side_of
from safe_tui.data.tables.parsing import is_flag
from safe_tui.data.targets import measure_of
from safe_tui.study.schema import NumberFeature, fold, value_key
from safe_tui.study.settings import Schema
from safe_tui.trust.signing import sha256

Role = Literal["number", "category", "label", "split", "patient", "path"]


@dataclass(frozen=True, eq=False)
class StudyColumn:
    name: str
    role: Role
    codes: tuple[str, ...] = ()
    """Of a number, only where it is a flag."""
    missing: tuple[str, ...] = ()
    figures: tuple[float, ...] = ()
    """A number's centre and scale."""
    classes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Of the label: each class's codes."""
    is_needed: bool = True

    @property
    def can_be_recoded(self) -> bool:
        return self.role not in ("patient", "path")

    def class_of(self, code: str) -> str:
        """Empty where the code is in no class, or is that class's name."""
        names = (name for name, codes in self.classes.items() if code in codes and name != code)
        return next(names, "")

    def reading(self, cell: str) -> str | None:
        """What the study makes of a cell, or None if it is strange to the study."""
        if self.role == "split":
            return side_of(cell)
        if self.role == "number":
            return self._number(cell)
        code = self._matcher.code_of(cell)
        return None if code == UNKNOWN else MISSING_VALUE if code == ABSENT else self.codes[code]

    def _number(self, cell: str) -> str | None:
        if fold(cell) in MISSING or value_key(cell) in map(value_key, self.missing):
            return MISSING_VALUE
        if parse_number(split_limit(cell)[1]):
            return cell
        truth = truth_of(value_key(cell))
        return str(truth) if self.codes and truth is not None else None

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(zip(self.codes), self.missing, is_label=self.role == "label")


def study_columns(schema: Schema) -> list[StudyColumn]:
    labels = tuple(label for group in schema.classes.values() for label in group)
    found = [*_inputs(schema)]
    if labels:
        found.append(StudyColumn(schema.label, "label", labels, classes=schema.classes))
    if measure := measure_of(schema):
        # Follow-up times spread about as far as their mean.
        figures = measure.scale if schema.time else measure.centre, measure.scale
        missing = schema.outcome_missing or ()
        found.append(StudyColumn(measure.name, "number", (), missing, figures))
    if schema.patient:
        found.append(StudyColumn(schema.patient, "patient", is_needed=False))
    if schema.split:
        found.append(StudyColumn(schema.split, "split", (TRAIN, TEST)))
    return found


def _inputs(schema: Schema) -> Iterator[StudyColumn]:
    if schema.kind == "image":
        yield StudyColumn(schema.path or "path", "path", is_needed=bool(schema.path))
        return
    for feature in schema.features:
        missing = feature.missing or ()
        if isinstance(feature, NumberFeature):
            codes, figures = ("0", "1") * is_flag(feature), (feature.centre, feature.scale)
            yield StudyColumn(feature.name, "number", codes, missing, figures)
        else:
            yield StudyColumn(feature.name, "category", feature.categories, missing)


def fingerprint(schema: Schema) -> str:
    """It has the figures too, since two studies may give the same codes opposite meanings.

    Sites' files hold it, so it must stay the same from one release to the next.
    """
    columns = [(each.name, each.codes, each.figures) for each in study_columns(schema)]
    figures = (*schema.mean, *schema.std) if schema.kind == "image" else ()
    return sha256(json.dumps([columns, figures]).encode())[:12]
