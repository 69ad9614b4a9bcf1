"""The sites in the order of their values, as a table with bars."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from textual.content import Content

from safe_tui.protocol.state import StudyState
from safe_tui.ui.bars import Bar
from safe_tui.ui.plain import MUTED, WARN, plain
from safe_tui.ui.prose import Paragraph, Piece, caption
from safe_tui.ui.table import Column, Table, name_width
from safe_tui.valuation import Assessment
from safe_tui.valuation.assessment import SiteAssessment


class Standing(NamedTuple):
    name: str
    value: float | None = None
    margin: float | None = None
    """Half of the 95% interval: of sampling where the value is sampled, or else over test rows."""
    fraction: str | None = None
    evidence: SiteAssessment | None = None
    why_none: str = ""


def ranked(found: Assessment) -> list[Standing]:
    rows = []
    for own, site in zip(found.valuation.sites, found.sites, strict=True):
        margin = (site.interval[1] - site.interval[0]) / 2 if site.interval else own.sampling_error
        rows.append(Standing(own.name, own.value, margin, own.fraction, site))
    return sorted(rows, key=lambda row: -(row.value or 0))


def particulars(row: Standing, found: Assessment) -> Iterator[Paragraph]:
    """All that the result says of one site."""
    if row.value is None or not (site := row.evidence):
        yield f"Not valued: {row.why_none}. That is not a value of 0."
        return
    yield from (
        plain(f"! {flag.kind}: ", f"bold {WARN}") + plain(flag.evidence) for flag in site.flags
    )
    if not found.valuation.exact:
        yield "Value", f"{row.value:+.4f} ± {row.margin or 0:.4f}, SAMPLED"
    else:
        yield "Value", plain(f"{row.value:+.6f}", "bold")
    if site.interval:
        yield "95% interval", "{:.4f} to {:.4f}".format(*site.interval)
    if site.ranks:
        yield "Tier", f"{site.tier}, rank {' to '.join(map(str, dict.fromkeys(site.ranks)))}"
    yield "Share", f"{site.share:.1%} of the gain"
    yield "Alone", f"{site.alone:.4f}"
    yield "Leave-one-out", f"{site.leave_one_out:+.4f}"
    if row.fraction:
        yield "Exactly", row.fraction


class Standings(Table[Standing]):
    def __init__(self) -> None:
        super().__init__("Values", roomy=True)

    def show_result(self, state: StudyState, found: Assessment, own: str | None = None) -> None:
        valuation, rows = found.valuation, ranked(found)
        how = "Exact" if valuation.exact else "SAMPLED"
        caption(self, f"{how} Shapley values, by {valuation.metric}", f"sum {valuation.total:.4f}")
        columns: list[Column[Standing]] = []
        if rows[0].margin is not None:
            heading = "± 95%" if valuation.exact else "± sampling"
            columns.append(Column(heading, len(heading) + 1, _margin, align="right"))
        if found.sites[0].tier:
            columns.append(Column("Tier", 4, _tier, align="right"))
        columns += [
            Column("Share", 6, _share, align="right"),
            Column("Alone", 6, _alone, align="right", optional=True),
        ]
        rows += (Standing(site, why_none=why) for site, why in state.not_valued().items())
        self._show(rows, columns, own, "▆")

    def show_partial(self, values: Mapping[str, float], empty: str) -> None:
        caption(self, "Values so far (partial)" if values else "Values", "")
        rows = [Standing(*each) for each in sorted(values.items(), key=lambda each: -each[1])]
        self._show(rows, [], None, "░", empty)

    def _show(
        self,
        rows: Sequence[Standing],
        figures: Sequence[Column[Standing]],
        own: str | None,
        block: str,
        empty: str = "",
    ) -> None:
        tips = [(row.value or 0, row.margin or 0) for row in rows]
        reach = [0, *(value + (margin if value >= 0 else -margin) for value, margin in tips)]
        flagged = any(row.evidence and row.evidence.flags for row in rows)

        def name(row: Standing) -> Content:
            flag = plain("! " if row.evidence and row.evidence.flags else "  ", f"bold {WARN}")
            text = plain(row.name, "bold") + plain(" (you)" * (row.name == own), "$text-accent")
            return flag + text if flagged else text

        def bar(row: Standing) -> Piece:
            if row.value is None:
                return plain(f"not valued: {row.why_none}", MUTED)
            style = "$accent" if row.name == own else "$primary"
            return Bar(row.value, min(reach), max(reach), row.margin or 0, style, block)

        columns = [
            Column("  " * flagged + "Site", name_width(name(row).plain for row in rows), name),
            Column("Value", 7, _value, align="right"),
            *figures,
            Column("", 26, bar, stretches=True),
        ]
        self.show(columns, rows, empty)


def _value(row: Standing) -> str:
    return "" if row.value is None else f"{row.value:+.4f}"


def _margin(row: Standing) -> Content:
    return plain("" if row.margin is None else f"{row.margin:.4f}", MUTED)


def _tier(row: Standing) -> str:
    return str(row.evidence.tier) if row.evidence else ""


def _share(row: Standing) -> Content:
    return plain(f"{row.evidence.share:.1%}" if row.evidence else "", "bold")


def _alone(row: Standing) -> str:
    return f"{row.evidence.alone:.3f}" if row.evidence else ""
