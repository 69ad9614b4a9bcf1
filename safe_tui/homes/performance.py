"""How good the model is, and for whom: one table behind `status`, the files, report and screens."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from safe_tui.findings import FLOOR
from safe_tui.ledger.statements import Finished
from safe_tui.outcomes import outcome_of
from safe_tui.outcomes.evaluation import Pooled
from safe_tui.outcomes.performance import Figures, Measure, Performance, Withheld
from safe_tui.protocol.state import StudyState
from safe_tui.steps.measures import judges_figures, pooled_measures
from safe_tui.study.subgroups import why_no_subgroups
from safe_tui.text import listing, sentence, spreadsheet_cell
from safe_tui.valuation.metrics import METRICS

PERFORMANCE_FILE = "performance.csv"
_WHY_WITHHELD: dict[Withheld, str] = {
    "few-patients": (
        "The judges' sum is not published: it could give away a class of fewer than "
        f"{FLOOR} patients at the judges that have no figures of their own."
    ),
    "few-sites": "The judges' sum was given up, because too few sites answered in time.",
    "inconsistent": (
        "The judges' sum is not published: it is impossible, or at odds with their reports. "
        "A site sent false numbers, and only a replay can show which."
    ),
}


class Line(NamedTuple):
    kind: Literal["all", "site", "subgroup"]
    name: str
    figures: Figures
    measures: list[Measure]

    def cell(self, figure: float | None) -> str:
        """A judge's own figures are coarse, and a last zero would overstate them."""
        if figure is None:
            return "n/a"
        text = f"{figure:.3f}"
        return text.removesuffix("0") if self.kind == "site" or abs(figure) >= 10 else text

    def figure(self, measure: Measure) -> str:
        ends = " ({} to {})".format(*map(self.cell, measure.interval)) if measure.interval else ""
        return self.cell(measure.figure) + ends


@dataclass(frozen=True)
class Overview:
    performance: Performance | None
    lines: list[Line]
    """All patients together, then each judge, then each subgroup."""
    threshold: float
    event: str | None
    """The class whose risk is predicted, where there are two."""
    withheld: Withheld | None
    notes: list[str]

    @classmethod
    def of(cls, state: StudyState) -> Self | None:
        """None until the study has finished, and for a study of format 1."""
        if not isinstance(state.ending, Finished) or state.frozen.format == 1:
            return None
        study, sites = state.study, judges_figures(state)
        summed = pooled_measures(state) if study.is_judged else None
        found = summed.performance if summed else state.ending.performance
        threshold, classes = study.report.threshold, study.data.class_names

        def line(kind: Literal["all", "site", "subgroup"], name: str, figures: Figures) -> Line:
            return Line(kind, name, figures, figures.measures(threshold))

        lines = [line("site", site, figures) for site, figures in sites.items()]
        if found:
            groups = (line("subgroup", group.name, group.figures) for group in found.subgroups)
            lines = [line("all", "All together", found.overall), *lines, *groups]
        event = classes[1] if outcome_of(study.data).width == 2 else None
        withheld = summed.withheld if summed else None
        notes = list(_notes(state, found, summed, sites))
        return cls(found, lines, threshold, event, withheld, notes)

    @property
    def headline(self) -> Measure | None:
        first = self.lines[0].measures[0] if self.performance else None
        return first if first and first.figure is not None else None

    @property
    def legend(self) -> str:
        nothing = "To know nothing is to give every patient the share of each class in the set."
        if self.event is None:
            return (
                f"{nothing} AUROC is the mean over the classes, and the slope is the top class's."
            )
        return f"{nothing} A risk of {self.threshold:g} or more counts as '{self.event}'."

    def to_json(self) -> dict[str, Any]:
        def described(kind: str) -> Iterator[dict[str, Any]]:
            for line in (line for line in self.lines if line.kind == kind):
                nothing = {each.key: each.knowing_nothing for each in line.measures}
                name = {} if kind == "all" else {"name": line.name}
                yield name | line.figures.model_dump(mode="json") | {"knowing_nothing": nothing}

        curve = self.performance.calibration if self.performance else ()
        return {
            "threshold": self.threshold,
            "overall": next(described("all"), None),
            "sites": list(described("site")),
            "subgroups": list(described("subgroup")),
            "calibration": [each.model_dump() for each in curve],
            "withheld": self.withheld,
        }

    def status_lines(self) -> Iterator[str]:
        if self.performance:
            whole = self.lines[0]
            yield f"The model on {whole.figures.patients:,} test patients:"
            for each in (each for each in whole.measures if each.figure is not None):
                nothing = f"knowing nothing {whole.cell(each.knowing_nothing)}"
                beside = "" if each.knowing_nothing is None else nothing
                yield f"  {sentence(each.title):<19}{whole.figure(each):<24}{beside}".rstrip()
        parts = [line for line in self.lines if line.kind != "all"]
        width = max((len(line.name) for line in parts), default=0)
        for line in parts:
            first, who = line.measures[0], f"{sentence(line.kind):<8} {line.name:<{width}}"
            size = f"{line.figures.patients:>7,} patients"
            yield f"  {who} {size}, {first.title} {line.figure(first)}"
        yield from [self.legend] if self.lines else ()
        yield from self.notes

    def to_csv(self) -> str:
        """A line for each measure of each set."""
        text = io.StringIO()
        table = csv.writer(text)
        table.writerow(
            ("set", "name", "patients", "measure", "figure", "low", "high", "knowing_nothing")
        )
        for line in self.lines:
            who = line.kind, spreadsheet_cell(line.name), line.figures.patients
            for each in line.measures:
                nothing = each.knowing_nothing and round(each.knowing_nothing, 4)
                table.writerow((*who, each.key, each.figure, *(each.interval or ("", "")), nothing))
        return text.getvalue()


def _notes(
    state: StudyState, found: Performance | None, summed: Pooled | None, sites: dict[str, Figures]
) -> Iterator[str]:
    study, withheld = state.study, summed and summed.withheld
    if withheld:
        rest = " All together is what follows from the reports of the judges listed."
        yield _WHY_WITHHELD[withheld] + rest * bool(found)
    elif not found:
        yield f"There are no figures, because a class has fewer than {FLOOR} test patients."
    if found and study.is_judged:
        coarse = " A site's own figures are rounded coarsely."
        yield "AUROC compares patients within a site." + coarse * bool(sites)
    sets = [*sites.values(), *([found.overall] if found else [])]
    sets += (group.figures for group in found.subgroups) if found else ()
    if any(
        len(each.class_rows) == 2 and each.sensitivity is each.specificity is None for each in sets
    ):
        yield (
            f"Sensitivity and specificity are n/a where 1 to {FLOOR - 1} patients lie on one side "
            "of the threshold. For a rare outcome, set report.threshold near its prevalence."
        )
    by_pairs = METRICS[study.valuation.metric].compares_pairs
    if summed and summed.classes and withheld == "few-patients" and not by_pairs:
        yield f"For the shares' baseline, such a class counts as {FLOOR} patients."
    if silent := [site for site in state.reports if site not in sites]:
        yield (
            f"No figures of their own: {listing(silent, 12)}. A judge gives none with fewer than "
            f"{FLOOR} test patients of a class, or if the model singles a few of them out."
        )
    if lack := why_no_subgroups(study):
        yield lack
    elif study.data.subgroup and found and not withheld:
        yield f"A subgroup is left out if it or the rest has 1 to {FLOOR - 1} patients of a class."
