"""Table 1 with the study's names put to it: for `status`, the results, the report and consoles."""

import csv
import io
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from safe_tui.findings import FLOOR
from safe_tui.protocol.state import StudyState
from safe_tui.steps.describe import Describe
from safe_tui.steps.table_1 import Column, Described, Table
from safe_tui.study.schema import CategoryFeature, Feature
from safe_tui.text import describe_part, listing, printable, spreadsheet_cell

TABLE_1_FILE = "table-1.csv"
HEADINGS = "Characteristic", "Patients, or mean (SD)", "Missing"
_WITHHELD = "withheld"
_MOST_LABEL = 44
_MOST_SITES = 8


@dataclass(frozen=True)
class Line:
    """A characteristic, or with `level` one of its counts. A figure that is not given is None."""

    name: str
    level: str = ""
    text: str = ""
    missing_text: str = ""
    count: int | None = None
    mean: float | None = None
    deviation: float | None = None
    missing: int | None = None

    @property
    def label(self) -> str:
        return f"  {self.level}" if self.level else self.name


@dataclass(frozen=True)
class TableOne:
    step: Describe
    table: Table
    sites: tuple[str, ...]

    @property
    def columns(self) -> Iterator[tuple[str, Sequence[str], Column]]:
        """Each with its name, and those of its counts but the last. A measurement has none."""
        for feature, column in zip(self.step.features, self.table.columns, strict=True):
            yield feature.name, _levels(feature, column), column

    @property
    def outcome(self) -> str:
        data = self.step.study.data
        is_named = data.kind == "table" and data.label.lower() != "outcome"
        return f"Outcome ({data.label})" if is_named else "Outcome"

    @property
    def events(self) -> int | None:
        """The patients with the event, or in the second of two classes."""
        return self.table.outcomes[1] if len(self.table.outcomes) == 2 else None

    def left_out_lines(self) -> Iterator[Line]:
        """The rows of the sites' files that could not be used, test rows among them."""
        lost, data = self.table.left_out, self.step.study.data
        reasons = {f"No usable outcome{' or follow-up time' * bool(data.time)}": lost.no_label}
        if data.kind == "table" and data.takes_complete_cases:
            reasons["A missing predictor"] = lost.incomplete
        few = f"under {FLOOR}" + " patients' rows" * bool(data.patient)
        for why, rows in reasons.items():
            yield Line(why, text=few if rows is None else f"{rows:,}", count=rows)

    def left_out_note(self) -> str:
        lost = [f"{x.text} with {x.name.lower()}" for x in self.left_out_lines() if x.count != 0]
        if not lost:
            return "No row was left out for a missing value."
        return f"Rows left out of the sites' files beforehand: {', and '.join(lost)}."

    def lines(self) -> Iterator[Line]:
        table = self.table
        yield Line("Patients", text=f"{table.patients:,}", count=table.patients)
        if table.rows != table.patients:
            yield Line("Rows", text=f"{table.rows:,}", count=table.rows)
        if table.outcomes:
            yield from self._counts(Line(self.outcome), self.step.outcomes, table.outcomes)
        if measure := table.measure:
            time = self.step.study.data.time
            line = Line(f"Follow-up ({time})" if time else self.outcome)
            if len(measure.counts) > 2:
                yield from self._counts(line, ("0", "1"), measure.counts)
            else:
                mean, deviation = measure.mean, measure.deviation
                yield replace(line, text=_spread(measure), mean=mean, deviation=deviation)
        for name, levels, column in self.columns:
            missing = column.counts[-1]
            line = Line(name, missing=missing, missing_text=self._share(missing))
            if levels:
                yield from self._counts(line, levels, column.counts)
                continue
            if missing is None and column.mean is not None:  # a mean needs enough who have a value
                line = replace(line, missing_text=f"under {FLOOR}")
            yield replace(line, text=_spread(column), mean=column.mean, deviation=column.deviation)

    def notes(self) -> Iterator[str]:
        table, count = self.table, len(self.sites)
        sites = listing(self.sites, count) if count <= _MOST_SITES else f"{count} sites"
        yield (
            f"These are the patients on whom the model trains, at {sites}. "
            "Any test patients are not included."
        )
        if table.rows != table.patients:
            yield "A patient with several rows is described by the first, and so is their outcome."
        yield self.left_out_note()
        yield "Percentages are of all these patients."
        if table.columns:
            yield (
                "Means and standard deviations (SD) are of those who have a value, in the column's "
                "own units. A value outside the study's range or categories counts as missing."
            )
        yield (
            f"No count of 1 to {FLOOR - 1} patients is shown: it is joined with others, or "
            "withheld. So is a mean or SD from which such a count could be worked out."
        )

    def _counts(
        self, head: Line, levels: Sequence[str], counts: Sequence[int | None]
    ) -> Iterator[Line]:
        shown = [count for count in counts if count is not None]
        yield head if shown else replace(head, text=_WITHHELD)
        for level, count in zip(levels, counts, strict=False):
            if count is not None:
                yield Line(head.name, level, self._share(count), count=count)
        names = zip((*levels, "missing"), counts, strict=False)
        if shown and (joined := [name for name, count in names if count is None]):
            rest = self.table.patients - sum(shown)
            yield Line(head.name, f"Together: {listing(joined)}", self._share(rest), count=rest)

    def _share(self, count: int | None) -> str:
        if count is None:
            return _WITHHELD
        part = count / self.table.patients
        percent = "<1%" if part < 0.005 else describe_part(part)
        return f"{count:,} ({percent})" if count else "0"


def _levels(feature: Feature, column: Column) -> Sequence[str]:
    if isinstance(feature, CategoryFeature):
        return feature.categories
    return ("0", "1") if len(column.counts) > 2 else ()


def _spread(column: Column) -> str:
    form = f",.{max(column.decimals, 0)}f" if abs(column.decimals) < 10 else ".12g"
    if column.mean is None:
        return "no values" if column.counts[0] == 0 else _WITHHELD
    deviation = f"SD {_WITHHELD}" if column.deviation is None else format(column.deviation, form)
    return f"{column.mean:{form}} ({deviation})"


def table_1_of(state: StudyState) -> TableOne | None:
    """None where the ledger has none, or one of another shape than the study's."""
    done = state.rounds.get((Describe.name, 1))
    if not (done and isinstance(done.combined, Described) and (table := done.combined.table)):
        return None
    step = Describe(state.study)
    if (len(table.outcomes), len(table.columns)) != (len(step.outcomes), len(step.features)):
        return None
    if bool(table.measure) != bool(step.measure):
        return None
    found = TableOne(step, table, tuple(done.counted))
    fits = all(len(column.counts) == max(len(levels), 1) + 1 for _, levels, column in found.columns)
    return found if fits else None


def why_no_table_1(state: StudyState) -> str:
    if not state.study.report.table_1:
        return "This study has no Table 1, since report.table_1 is false."
    if (done := state.rounds.get((Describe.name, 1))) and done.combined:
        return (
            "There is no Table 1: the sites' counts do not agree with each other or with their "
            f"approvals, or are of fewer than {FLOOR} patients. The study went on without it."
        )
    return "The study ended before Table 1." if state.ending else "Table 1 comes before training."


def table_1_lines(state: StudyState) -> Iterator[str]:
    """For `status`."""
    if not (found := table_1_of(state)):
        yield from [why_no_table_1(state)] if state.study.report.table_1 else ()
        return
    cells = [HEADINGS, *((each.label, each.text, each.missing_text) for each in found.lines())]
    first, second, third = (max(map(len, column)) for column in zip(*cells, strict=True))
    yield "Table 1:"
    for label, text, missing in cells:
        line = f"  {label:<{min(first, _MOST_LABEL)}}  {text:>{second}}  {missing:>{third}}"
        yield printable(line).rstrip()
    yield from textwrap.wrap(printable(" ".join(found.notes())), 96)


def table_1_json(state: StudyState) -> dict[str, Any] | None:
    """For `status --json`. A figure that is withheld is null."""
    if not (found := table_1_of(state)):
        return None
    return {
        "sites": list(found.sites),
        "patients": found.table.patients,
        "rows": found.table.rows,
        "outcomes": dict(zip(found.step.outcomes, found.table.outcomes, strict=True)),
        **_measure_json(found),
        "left_out": dict(found.table.left_out),
        "columns": [
            {"name": name, "missing": column.counts[-1]}
            | (
                {"counts": dict(zip(levels, column.counts, strict=False))}
                if levels
                else {"mean": column.mean, "sd": column.deviation}
            )
            for name, levels, column in found.columns
        ],
    }


def _measure_json(found: TableOne) -> dict[str, Any]:
    if not (measure := found.table.measure):
        return {}
    key = "follow_up" if found.step.study.data.time else "label"
    return {key: {"mean": measure.mean, "sd": measure.deviation}}


def table_1_csv(found: TableOne) -> str:
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(["characteristic", "level", "count", "mean", "sd", "missing", "as_shown"])
    for each in found.lines():
        names = map(spreadsheet_cell, (each.name, each.level))
        figures = each.count, each.mean, each.deviation, each.missing
        table.writerow([*names, *figures, spreadsheet_cell(each.text)])
    return text.getvalue()
