"""A regression's odds ratios, hazard ratios or differences, as a table and a forest plot."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from safe_tui.homes.coefficients import COEFFICIENTS_FILE, Effect, Effects
from safe_tui.report.charts import Axis, RatioAxis
from safe_tui.report.paper import Column, Figure, Row, Section, Table
from safe_tui.report.plots import Estimate, EstimatePlot
from safe_tui.report.source import Source
from safe_tui.report.words import with_interval
from safe_tui.text import counted, sentence


def write(section: Section, source: Source, found: Effects) -> None:
    section.say(
        f"The fit took {counted(source.rounds, 'round')}. In each, the sites sent only sums over",
        "their patients.",
        f"{section.label(Table)} and {section.label(Figure)} give each predictor's",
        f"{found.measure}, adjusted for all the others.",
        "The command 'safe export' gives all that is needed to compute a prediction.",
        lead="Effects.",
    )
    section.add(_table(found))
    if found.effects:
        section.add(_forest(found, source.study.data.label))


def _by_class(found: Effects) -> Iterator[tuple[str, list[Effect]]]:
    """Only a multinomial regression has more than one group, or a name for it."""
    for name, effects in groupby(found.effects, lambda each: each.coefficient.outcome):
        yield ("" if name is None else f"Outcome: {name}"), list(effects)


def _table(found: Effects) -> Table:
    rows = []
    for heading, effects in _by_class(found):
        rows += [Row(heading, style="heading")] if heading else []
        rows += (Row(each.predictor, (each.contrast, each.text, each.p_text)) for each in effects)
    intercepts = (
        f"The intercept{'' if each.outcome is None else f' of {each.outcome}'}"
        f"{' on the log scale' * found.is_ratio} is "
        f"{with_interval(each.estimate, (each.lower, each.upper), '.4g')}."
        for each in found.intercepts
    )
    return Table(
        COEFFICIENTS_FILE,
        f"Adjusted {found.measure}s from the {found.model}.",
        "Predictor",
        [Column("Comparison", "text"), Column(f"{sentence(found.measure)} (95% CI)"), Column("p")],
        rows,
        ["CI is confidence interval.", *found.notes, *intercepts],
        found.to_csv(),
    )


def _forest(found: Effects, label: str) -> Figure:
    # A comparison that many share is said once, which leaves the labels short.
    usual, count = Counter(each.contrast for each in found.effects).most_common(1)[0]
    unsaid = usual if count > len(found.effects) / 2 > 5 else None
    lines = []
    for heading, effects in _by_class(found):
        lines += [Estimate(heading, style="heading")] if heading else []
        lines += (
            Estimate(
                each.predictor + f", {each.contrast}" * (each.contrast != unsaid),
                each.figure,
                (each.lower, each.upper),
                each.text,
            )
            for each in effects
        )
    ends = [end for each in found.effects for end in (each.lower, each.upper)]
    title = sentence(found.measure)
    plot = EstimatePlot(
        lines,
        RatioAxis.over(ends) if found.is_ratio else Axis.over([0, *ends], least_step=1e-12),
        f"{title} (logarithmic scale)" if found.is_ratio else f"{title} in {label}",
        f"{title} (95% CI)",
        reference=int(found.is_ratio),
    )
    legend = "Each line is a 95% confidence interval, and the dashed line marks no effect."
    legend += f" Where no comparison is named, it is {unsaid}." * bool(unsaid)
    return Figure("forest-plot", f"Adjusted {found.measure}s.", legend, plot.panels())
