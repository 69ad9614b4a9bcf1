"""The result of a study whose sites judge. The coordinator and the audit share this definition."""

from collections.abc import Callable

from safe_tui.models.tensors import Tensors
from safe_tui.protocol.attendance import took_part
from safe_tui.protocol.state import StudyState
from safe_tui.steps.lineup import Lineup
from safe_tui.steps.measures import pooled_measures
from safe_tui.valuation import Assessment
from safe_tui.valuation.opinions import Panel


def judges_verdict(state: StudyState, load: Callable[[str], Tensors]) -> Assessment:
    opinions = {site: report.opinion for site, report in state.reports.items()}
    sizes = {site: size for site in opinions if (size := state.members[site].judges)}
    measured = pooled_measures(state)
    return Lineup.of(state, load).pool(opinions, sizes, measured).divide(took_part(state))


def values_so_far(state: StudyState) -> dict[str, float]:
    """From the reports that are in."""
    if not (reports := state.reports) or state.ending:
        return {}
    rules = state.study.valuation
    values = Panel({site: report.opinion for site, report in reports.items()}).values(rules.per)
    return dict(zip(dict.fromkeys(map(rules.player, state.valued)), values.tolist(), strict=True))
