"""Fills the report's template. It is given the ledger's state and no game, so no patient's row."""

import operator
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from safe_tui.audit.report import AuditReport
from safe_tui.homes.performance import Overview
from safe_tui.homes.table_1 import table_1_of, why_no_table_1
from safe_tui.ledger.statements import Finished
from safe_tui.outcomes import outcome_of
from safe_tui.protocol.narration import describe_collapses, describe_privacy
from safe_tui.protocol.state import StudyState
from safe_tui.report.charts import Axis, CalibrationPlot, Curve
from safe_tui.report.outputs import OutputFile
from safe_tui.text import describe_ends, describe_part, listing, printable, sentence
from safe_tui.trust.signing import key_fingerprint
from safe_tui.valuation import Assessment
from safe_tui.valuation.metrics import METRICS
from safe_tui.valuation.results import WHY_EQUAL

REPORT_FILE = OutputFile(
    "report", "--out", start="<!DOCTYPE html>", mark='<p class="kicker">SaFE study report</p>'
)


def render_report(state: StudyState, audit: AuditReport | None, *, by_coordinator: bool) -> str:
    """`by_coordinator` says that the audit is the coordinator's own, and so not independent."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("safe_tui.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_inert,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "day": _day,
        "ends": describe_ends,
        "figure": _figure,
        "fingerprint": key_fingerprint,
        "listing": listing,
        "part": describe_part,
        "sentence": sentence,
    }
    templates.tests["has"] = operator.contains
    result = state.ending if isinstance(state.ending, Finished) else None
    overview = Overview.of(state)
    bins = overview and overview.performance and overview.performance.calibration
    return templates.get_template("report.html.j2").render(
        style=Markup(files(__package__).joinpath("templates/report.css").read_text("utf-8")),
        state=state,
        study=state.study,
        result=result,
        audit=audit,
        by_coordinator=by_coordinator,
        metric=METRICS[state.study.valuation.metric].title,
        privacy=describe_privacy(state.study),
        outcome=outcome_of(state.study.data),
        overview=overview,
        calibration=CalibrationPlot(bins) if bins else None,
        table_1=table_1_of(state),
        why_no_table_1=why_no_table_1(state),
        collapses=list(describe_collapses(state)),
        curves=[Curve(sentence(title), each) for title, each in state.curves().items() if each],
        **(_values(result.assessment) if result else {}),
    )


def _values(found: Assessment) -> dict[str, Any]:
    sites = []
    for place, (own, site) in enumerate(zip(found.valuation.sites, found.sites, strict=True)):
        error = own.sampling_error
        ends = site.interval if error is None else (own.value - error, own.value + error)
        sites.append({**dict(site), "place": place, "value": own.value, "ends": ends})
    reach = [figure for site in sites for figure in (site["value"], *(site["ends"] or ()))]
    return {
        "found": found,
        "why_equal": WHY_EQUAL,
        "ranked": sorted(sites, key=lambda site: -site["value"]),
        "axis": Axis.over([0, *reach]),
    }


def _inert(value: object) -> object:
    """Escaping stops markup, but would pass on control characters and bidi overrides."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _day(time: int) -> str:
    moment = datetime.fromtimestamp(time, UTC)
    return f"{moment.day} {moment:%B %Y}"


def _figure(number: float | None, form: str = ".3f") -> str:
    return "n/a" if number is None else format(number, form)
