"""The result, as both consoles show it."""

from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static

from safe_tui.federation import statements as said
from safe_tui.federation.narration import describe_caveats, describe_evidence, describe_scores
from safe_tui.federation.reader import LedgerReader
from safe_tui.ui.bars import ValueBars
from safe_tui.ui.plain import plain


class ValuesPanel(VerticalScroll):
    BORDER_TITLE = "Values"
    DEFAULT_CLASSES = "panel"

    def compose(self) -> ComposeResult:
        yield ValueBars()
        yield Static(plain("The values come once every site has sent its head.", "$text-muted"))

    def show_partial(self, values: dict[str, float]) -> None:
        self.border_title = "Values so far (partial)"
        self.query_one(ValueBars).values = values
        self.query_one(Static).update("")

    def show(self, reader: LedgerReader, own: str | None = None) -> None:
        state = reader.state
        if state and isinstance(state.ending, said.Failed):
            self.query_one(ValueBars).values = {}
            self.query_one(Static).update(plain("The study failed, so there are no values."))
        if not state or not isinstance(result := state.ending, said.Finished):
            return
        assert state.last_average and reader.folder
        found = result.assessment
        valuation, bars = found.valuation, self.query_one(ValueBars)
        how = "Exact" if valuation.exact else "SAMPLED"
        self.border_title = f"{how} Shapley values, by {valuation.metric}"
        self.border_subtitle = f"sum {valuation.total:.4f}"
        bars.values = {site.name: site.value for site in valuation.sites}
        pairs = zip(valuation.sites, found.sites, strict=True)
        bars.remarks = {site.name: describe_evidence(value, site) for value, site in pairs}
        bars.unvalued = state.not_valued()
        bars.own = own and state.study.valuation.player(own)
        lines = [
            "",
            f"Federated model    {describe_scores(state.last_average.scores)}",
            f"Ensemble of heads  {describe_scores(result.ensemble)}",
            *describe_caveats(found),
            f"Saved in {reader.folder.results}",
        ]
        self.query_one(Static).update(Content("\n").join(map(plain, lines)))
