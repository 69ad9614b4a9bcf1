"""A valuation while it runs."""

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import ProgressBar, Static

from safe_tui.federation.narration import describe_pace
from safe_tui.ui.plain import plain
from safe_tui.valuation import Progress


class ValuationPanel(Vertical):
    DEFAULT_CLASSES = "panel"

    def compose(self) -> ComposeResult:
        yield ProgressBar(show_eta=False)
        yield Static()

    def show(self, progress: Progress | None) -> None:
        self.set_class(progress is not None, "-running")
        if not progress:
            return
        self.border_title = f"Valuation: {progress.engine}{'' if progress.exact else ', SAMPLED'}"
        self.query_one(ProgressBar).update(total=progress.total or 1, progress=progress.done)
        workers = (
            plain(
                f"Worker {number}  pid {worker.pid}  {worker.state}, "
                f"{worker.shards_done:,} shards done",
                "$text-muted",
            )
            for number, worker in enumerate(progress.workers[:8], 1)
        )
        self.query_one(Static).update(
            Content("\n").join([plain(describe_pace(progress)), *workers])
        )
