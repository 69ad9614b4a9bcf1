"""A regression's result as a paper gives it, for `status`, a CSV, the consoles and the report."""

import csv
import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from safe_tui.findings import FLOOR
from safe_tui.models.regression import INTERCEPT
from safe_tui.protocol.narration import describe_size
from safe_tui.protocol.state import StudyState
from safe_tui.regression.families import family_of
from safe_tui.regression.results import Coefficient, Fit
from safe_tui.regression.terms import terms_of
from safe_tui.study.schema import TableSchema
from safe_tui.study.settings import Study
from safe_tui.text import listing, sentence, spreadsheet_cell

COEFFICIENTS_FILE = "coefficients.csv"
_MOST_EXPONENT = 700
_MISSING_VALUES = {
    "complete-cases": "Rows that lacked a predictor were left out (a complete-case analysis).",
    "indicator": (
        f"A missing value has a term of its own, where at least {FLOOR} patients lack that "
        "predictor. A missing number is set to its column's centre."
    ),
}


class Effect(NamedTuple):
    """A ratio or a difference, with its 95% interval."""

    coefficient: Coefficient
    predictor: str
    contrast: str
    """What is compared: `per unit`, `1 against 0`, or a level against its reference."""
    figure: float
    lower: float
    upper: float

    @property
    def name(self) -> str:
        whose = f"{outcome}: " if (outcome := self.coefficient.outcome) else ""
        return f"{whose}{self.predictor}"

    @property
    def text(self) -> str:
        """With as many decimals as tell the ends from the figure, and at least two."""
        figures = self.figure, self.lower, self.upper
        gap = min(self.upper - self.figure, self.figure - self.lower)
        decimals = max(2, math.ceil(-math.log10(gap))) if gap > 0 else 2
        form = f".{decimals}f" if decimals <= 6 and max(map(abs, figures)) < 1e6 else ".3g"
        return "{} ({} to {})".format(*(format(each, form) for each in figures))

    @property
    def p_text(self) -> str:
        p = self.coefficient.p_value
        return "<0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


@dataclass(frozen=True)
class Effects:
    model: str
    """Such as "logistic regression"."""
    measure: str
    """Such as "odds ratio"."""
    is_ratio: bool
    """Then no effect is 1, and a plot's axis is logarithmic. Otherwise no effect is 0."""
    effects: tuple[Effect, ...]
    """Without the intercepts."""
    intercepts: tuple[Coefficient, ...]
    notes: tuple[str, ...]
    """Whole sentences on the method, which a reader needs beside the table."""

    def status_lines(self) -> Iterator[str]:
        yield f"{sentence(self.model)}: {self.measure}s, with 95% intervals"
        names = [f"{each.name}, {each.contrast}" for each in self.effects]
        width, most = (
            max(map(len, names), default=0),
            max((len(e.text) for e in self.effects), default=0),
        )
        for name, each in zip(names, self.effects, strict=True):
            yield f"  {name:<{width}}  {each.text:>{most}}  p {each.p_text}"
        yield from self.notes

    def to_csv(self) -> str:
        text, measure = io.StringIO(), self.measure.replace(" ", "_")
        table = csv.writer(text)
        table.writerow([*Coefficient.model_fields, measure, f"{measure}_lower", f"{measure}_upper"])
        lines = [(each, ()) for each in self.intercepts]
        for own, figures in (*lines, *((each.coefficient, each[3:]) for each in self.effects)):
            cells = (spreadsheet_cell(c) if isinstance(c, str) else c for _, c in own)
            table.writerow([*cells, *(figures or ("", "", ""))])
        return text.getvalue()


def effects_of(state: StudyState) -> Effects | None:
    return effects_in(state.study, state.fit) if state.fit else None


def effects_in(study: Study, fit: Fit) -> Effects:
    family = family_of(study.data)
    contrasts = _contrasts(family.schema, fit)

    def shown(figure: float) -> float:
        return math.exp(min(figure, _MOST_EXPONENT)) if family.is_ratio else figure

    effects = (
        Effect(
            each, predictor, contrast, shown(each.estimate), shown(each.lower), shown(each.upper)
        )
        for each in fit.coefficients
        if each.term != INTERCEPT
        for predictor, contrast in [contrasts.get(each.term, (each.term, ""))]
    )
    intercepts = tuple(each for each in fit.coefficients if each.term == INTERCEPT)
    notes = (family.reading, *_notes(study, fit))
    return Effects(family.title, family.measure, family.is_ratio, (*effects,), intercepts, notes)


def _contrasts(schema: TableSchema, fit: Fit) -> dict[str, tuple[str, str]]:
    """For each term, its column and what it compares."""
    terms, contrasts = terms_of(schema), {}
    references = {term.feature.name: term.level for term in terms if term.name in fit.references}
    for term in terms:
        column = term.feature.name
        if term.level is None:
            contrast = "1 against 0" if f"{column}=0" in fit.references else "per unit"
        else:
            level = "missing" if term.is_missing else term.level
            contrast = f"{level} against {references.get(column, 'known')}"
        contrasts[term.name] = column, contrast
    return contrasts


def _notes(study: Study, fit: Fit) -> list[str]:
    assert isinstance(study.data, TableSchema)
    notes = [
        f"The fit is on {describe_size(fit.rows, fit.patients)}, and equals the fit that pooling "
        "them would give.",
        _MISSING_VALUES[study.data.missing_values],
    ]
    if fit.errors == "cluster-robust":
        notes.append("Some patients have several rows, so the intervals are robust to that.")
    if ridge := study.model.ridge:
        notes.append(
            f"A ridge penalty of {ridge:g} pulls the estimates towards no effect, so the intervals "
            "and p-values are only approximate."
        )
    if fit.dropped:
        notes.append(
            f"These terms set fewer than {FLOOR} patients apart, and were left out: "
            f"{listing(fit.dropped, 30)}. A level that is left out counts as the reference."
        )
    return notes
