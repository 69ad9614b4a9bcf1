"""A figure by round, as a line plot."""

from collections.abc import Mapping, Sequence

from textual.app import ComposeResult
from textual.containers import Vertical
from textual_plot import HiResMode, PlotWidget

Points = Sequence[tuple[int, float]]
_LINES = (("bright_blue", HiResMode.BRAILLE), ("dark_orange", HiResMode.QUADRANT))


class RoundPlot(Vertical):
    """Lines differ in stroke as well as in colour."""

    DEFAULT_CLASSES = "panel"
    DEFAULT_CSS = "RoundPlot { padding: 0; } RoundPlot PlotWidget { background: $background; }"

    _shown: Mapping[str, Points] | None = None

    def compose(self) -> ComposeResult:
        plot = PlotWidget(allow_pan_and_zoom=False)
        plot.can_focus = False
        yield plot

    def on_mount(self) -> None:
        plot = self.query_one(PlotWidget)
        plot.margin_top, plot.margin_bottom, plot.margin_left = 0, 1, 7

    def show(self, series: Mapping[str, Points], rounds: int) -> None:
        if series == self._shown:
            return
        self._shown, plot = series, self.query_one(PlotWidget)
        plot.clear()
        plot.set_xlimits(0, rounds)
        legend = []
        for (name, points), (colour, stroke), mark in zip(
            series.items(), _LINES, "⠒▄", strict=False
        ):
            if points:
                x, y = zip(*points, strict=True)
                plot.plot(x, y, line_style=colour, hires_mode=stroke)
                legend.append(f"{mark * 2} {name} {y[-1]:.3f}")
        self.border_subtitle = "  ".join(legend)
