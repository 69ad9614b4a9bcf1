"""The study while it runs: the sites, and the model's scores by round."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container, Vertical

from coordinator.screens.sites import SitesTable
from coordinator.screens.snapshot import CoordinatorSnapshot
from safe_tui.text import sentence
from safe_tui.ui.console import FINGERPRINTS_KEY
from safe_tui.ui.frame import View
from safe_tui.ui.ledger import Entries
from safe_tui.ui.plots import RoundPlot
from safe_tui.ui.prose import Panel
from safe_tui.ui.snapshot import fingerprints

_MANY_SITES = 30
_DRAFT = (
    "1. Read study.toml in this home, and edit it if need be.",
    "2. Send each site its file from invites/, privately.",
    "3. Start `safe-coordinator run`, which freezes and signs the study.",
)


class StudyView(View[CoordinatorSnapshot]):
    LABEL = "Study"
    SUMMARY = "The sites, and the scores by round"
    EXPLANATION = """A site is invited, then enrolled once it has made its keys, then approved once
    its IT has signed the study. In a round it is training, then uploaded. It is offline where the
    round waits for it and it is out of touch, and absent where a round closed without it.
    A secure round begins with keys and shares: a site is awaited, and then ready.

    Rounds shows the last 20: ■ answered, □ awaited, x absent, · not asked. The table's lower edge
    gives the fingerprint of the site under the cursor.

    The plots are the federated model's scores on your test set."""
    BINDINGS: ClassVar[list[BindingType]] = [FINGERPRINTS_KEY]

    def __init__(self) -> None:
        super().__init__()
        self.sites, self._news = SitesTable(), Entries("Milestones", id="news")
        self._keys = Panel("Next steps", id="keys")
        self._plots = RoundPlot(), RoundPlot()
        self._shown: tuple[object, int] | None = None

    def compose(self) -> ComposeResult:
        yield Vertical(self.sites.add_class("first"), self._news, classes="main")
        yield Container(self._keys, *self._plots, classes="side")

    def show(self, now: CoordinatorSnapshot) -> None:
        self.sites.show_sites(now)
        if self._shown == (now.folder, len(now.history)):
            return
        self._shown, state = (now.folder, len(now.history)), now.state
        self.set_class(bool(state and state.rounds), "-begun")
        self.set_class(len(self.sites.rows) > _MANY_SITES, "-crowded")
        self._news.show_milestones(now.history)
        if state:
            self._keys.show(fingerprints(state), "Fingerprints, for each site to compare by phone")
        else:
            self._keys.show(_DRAFT, "Next steps")
        if state:
            for plot, (title, points) in zip(self._plots, state.curves().items(), strict=False):
                plot.show(f"{sentence(title)} by round", points, state.study.training.rounds)
