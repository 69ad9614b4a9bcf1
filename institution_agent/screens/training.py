"""What the site is doing in this round."""

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import ProgressBar, Static

from institution_agent.progress import AgentProgress
from safe_tui.ui.plain import plain
from safe_tui.ui.plots import RoundPlot


class TrainingPanel(Vertical):
    def compose(self) -> ComposeResult:
        with Vertical(classes="panel") as box:
            box.border_title = "This site"
            yield Static(id="activity")
            yield ProgressBar(total=1, show_eta=False)
        plot = RoundPlot()
        plot.border_title = "Training loss on this site's rows, by round"
        yield plot

    def show(self, progress: AgentProgress | None, rounds: int) -> None:
        activity = plain(progress.activity if progress else "The agent is not running")
        line = self.query_one("#activity", Static)
        if line.content != activity:
            line.update(activity)
        if progress:
            self.query_one(ProgressBar).update(total=progress.steps or 1, progress=progress.step)
            self.query_one(RoundPlot).show({"loss": progress.losses}, rounds)
