"""A regression's result, as a view of a console, with a forest plot."""

from textual.app import ComposeResult
from textual.containers import Vertical

from safe_tui.homes.coefficients import Effect, Effects, effects_of
from safe_tui.text import sentence
from safe_tui.ui.console import Snapshot
from safe_tui.ui.frame import View
from safe_tui.ui.prose import MUTED, Panel, Whisker, caption, plain
from safe_tui.ui.table import Column, FittedTable, name_width

_MOST_CONTRAST = 24


class CoefficientsView(View[Snapshot]):
    LABEL = "Fit"
    SUMMARY = "A regression's ratios or differences"
    EXPLANATION = """Each line compares patients who differ in one predictor and are alike in the
    others. ■ is the estimate, and the line through it is the 95% interval. The upright line stands
    for no effect. Ratios are drawn on a logarithmic scale.

    A number's effect is for one of its own units, so it looks small where the unit is small.
    coefficients.csv, in the results, has every figure in full."""
    DEFAULT_CSS = """
    CoefficientsView > Panel.side { height: 7; }
    .-wide CoefficientsView > .main { width: 3fr; }"""

    def __init__(self) -> None:
        super().__init__()
        self._table, self._notes = FittedTable[Effect]("Regression"), Panel("Notes")

    def suits(self, now: Snapshot) -> bool:
        return bool(now.state and now.state.study.architecture.is_regression)

    def compose(self) -> ComposeResult:
        yield Vertical(self._table.add_class("first"), classes="main")
        yield self._notes.add_class("side")

    def show(self, now: Snapshot) -> None:
        if self._table.rows:  # the fit never changes
            return
        found = effects_of(now.state) if now.state else None
        self._notes.display = found is not None
        if found:
            caption(self._table, sentence(found.model))
            self._table.show(_columns(found), found.effects)
            self._notes.show(found.notes)
        elif now.state and now.state.ending:
            self._table.show([], [], "The study failed, so the regression has no result.")
        else:
            self._table.show([], [], "The result comes once the regression has converged.")


def _columns(found: Effects) -> list[Column[Effect]]:
    ends = [
        end for each in found.effects for end in (each.coefficient.lower, each.coefficient.upper)
    ]
    axis, heading = (min(0, *ends), max(0, *ends)), f"{sentence(found.measure)} (95%)"

    def whisker(effect: Effect) -> Whisker:
        own = effect.coefficient
        return Whisker((own.lower, own.estimate, own.upper), axis)

    names = ["Predictor", *(each.name for each in found.effects)]
    contrasts = (each.contrast for each in found.effects)
    texts = [heading, *(each.text for each in found.effects)]
    return [
        Column("Predictor", name_width(names), lambda x: x.name),
        Column("", min(name_width(contrasts), _MOST_CONTRAST), lambda x: plain(x.contrast, MUTED)),
        Column(heading, name_width(texts), lambda x: x.text, "right"),
        Column("p", 6, lambda x: x.p_text, "right", optional=True),
        Column("", 10, whisker, stretches=True),
    ]
