"""How well the model does: discrimination and calibration, in all and by site."""

from collections.abc import Iterator, Sequence

from safe_tui.homes.performance import PERFORMANCE_FILE, Line, Overview
from safe_tui.outcomes.performance import Measure
from safe_tui.report.charts import Axis
from safe_tui.report.paper import Cell, Column, Figure, Paper, Row, Section, Table
from safe_tui.report.plots import Estimate, EstimatePlot, calibration_plot
from safe_tui.report.source import Source
from safe_tui.text import counted, sentence


def write(paper: Paper, source: Source) -> None:
    if not source.result:
        return
    section, overview = paper.section("How well the model does"), source.overview
    if not source.study.is_valued:
        section.say(headline(source))
    elif not overview:
        _scores_alone(section, source)
    elif not overview.lines:
        section.say(*overview.notes, tone="warn")
    else:
        _measures(section, source, overview)


def headline(source: Source) -> str:
    overview, scores = source.overview, source.state.federated
    if not source.result:
        return ""
    if not source.study.is_valued:
        return "The model was not tested, because every patient was used to fit it."
    if overview and (first := overview.headline):
        whole = overview.lines[0]
        return (
            f"On {counted(whole.figures.patients, 'test patient')}, the model's {first.title} was "
            f"{_with_ci(whole, first)}, against {whole.cell(first.knowing_nothing)} for "
            "knowing nothing about a patient."
        )
    if scores and scores.describe():
        return f"On the test patients, the model's scores were: {scores.describe()}."
    return "Too few test patients were left to give the model's performance."


def _with_ci(line: Line, measure: Measure) -> str:
    return line.figure(measure).replace("(", "(95% CI ")


def _scores_alone(section: Section, source: Source) -> None:
    """Release 0.1.0 signed no more than these."""
    section.say(headline(source), "This study recorded no intervals and no calibration.")
    assert source.result
    scored = ("The model", source.state.federated), ("The heads together", source.result.ensemble)
    found = {name: scores.by_title() for name, scores in scored if scores}
    if rows := [
        Row(name, [Cell.of(x, ".3f") for x in own.values()]) for name, own in found.items()
    ]:
        columns = [Column(sentence(title)) for title in next(iter(found.values()))]
        note = "The heads are the small models by which the sites are valued."
        caption = "Scores on the coordinator's test set."
        section.add(Table("scores.csv", caption, "Scored", columns, rows, [note]))


def _measures(section: Section, source: Source, overview: Overview) -> None:
    notes = overview.notes
    if overview.withheld:
        section.say(notes[0], tone="warn")
        notes = notes[1:]
    section.say(
        headline(source),
        *_spread(overview, 0),
        f"{section.label(Table)} has every measure.",
        "The test patients were not divided by site." * (not source.study.is_judged),
    )
    section.add(_table(source, overview, notes))
    first = overview.lines[0].measures[0]
    if len(overview.lines) > 1:
        section.add(_by_set(source, overview, 0, first.knowing_nothing))
    if overview.performance and (bins := overview.performance.calibration):
        points = [(each.predicted, each.observed) for each in bins]
        plot = calibration_plot(points, "risk", is_risk=True)
        legend = "Each point is a band of patients. On the dashed line, predictions come true."
        section.add(Figure("calibration", "Calibration.", legend, [plot]))


def _spread(overview: Overview, at: int) -> Iterator[str]:
    """The range over the sites of the measure in that place."""
    sites = [line for line in overview.lines if line.kind == "site"]
    ranked = sorted(
        (figure, line.name, line.cell(figure))
        for line in sites
        if (figure := line.measures[at].figure) is not None
    )
    if len(ranked) > 1:
        (_, low_site, low), *_, (_, high_site, high) = ranked
        yield f"Among the sites, it ran from {low} ({low_site}) to {high} ({high_site})."


def _grouped(source: Source, overview: Overview) -> Iterator[tuple[str, Sequence[Line]]]:
    headings = {"all": "", "site": "By site", "subgroup": f"By {source.study.data.subgroup}"}
    for kind, heading in headings.items():
        if lines := [line for line in overview.lines if line.kind == kind]:
            yield heading, lines


def _table(source: Source, overview: Overview, notes: Sequence[str]) -> Table:
    rows = []
    for heading, lines in _grouped(source, overview):
        rows += [Row(heading, style="heading")] if heading else []
        for line in lines:
            cells = [f"{line.figures.patients:,}", *map(line.figure, line.measures)]
            rows.append(Row(line.name or "(blank)", cells, "level" if heading else "total"))
    titles = (
        sentence(m.title) + " (95% CI)" * bool(m.interval) for m in overview.lines[0].measures
    )
    return Table(
        PERFORMANCE_FILE,
        "The model's performance on the test patients.",
        "Test patients",
        [Column("n"), *map(Column, titles)],
        rows,
        [overview.legend, *notes],
        overview.to_csv(),
    )


def _by_set(source: Source, overview: Overview, at: int, reference: float | None) -> Figure:
    estimates = []
    for heading, lines in _grouped(source, overview):
        estimates += [Estimate(heading, style="heading")] if heading else []
        for line in lines:
            own, name = line.measures[at], line.name or "(blank)"
            text = line.figure(own)
            estimates.append(
                Estimate(name, own.figure, own.interval, text, "level" if heading else "total")
            )
    measure = overview.lines[0].measures[at]
    reach = (x for each in estimates for x in (each.figure, *(each.ends or ()), reference))
    axis = Axis.over([x for x in reach if x is not None] or [0])
    title = sentence(measure.title)
    plot = EstimatePlot(estimates, axis, title, f"{title} (95% CI)", reference)
    return Figure(measure.key, f"{title} by site.", "", plot.panels())
