"""The sites, by name."""

import time

from rich.text import Text

from coordinator.progress import CoordinatorProgress
from safe_tui.federation.state import StudyState
from safe_tui.text import duration
from safe_tui.trust.signing import key_fingerprint
from safe_tui.ui.plain import cell
from safe_tui.ui.tables import LiveTable

_STYLES = {"absent": "bold red", "offline": "bold red", "revoked": "dim", "withdrawn": "dim"}


class SitesTable(LiveTable):
    def __init__(self) -> None:
        super().__init__("Sites", "Site", "Status", "Rows", "Seen", "Key")

    def show_sites(self, state: StudyState, progress: CoordinatorProgress | None) -> None:
        self.border_subtitle = f"roster {state.roster_fingerprint}" if state.roster else ""
        awaited = state.awaited
        self.show([_row(site, state, site in awaited, progress) for site in state.members])


def _row(
    site: str, state: StudyState, awaited: bool, progress: CoordinatorProgress | None
) -> list[Text]:
    member, latest = state.members[site], state.latest
    online = bool(progress and site in progress.online)
    status = member.standing
    if latest and site in latest.opened.asked and not member.left:
        if awaited:
            working = "training" if latest.opened.stage == "update" else "fitting"
            status = working if online else "offline"
        else:
            status = "uploaded" if site in latest.answers else "absent"
    seen = ""
    if progress and site in progress.last_seen:
        seen = "now" if online else f"{duration(time.time() - progress.last_seen[site])} ago"
    return [
        cell(site, "bold"),
        cell(status, _STYLES.get(status, "")),
        cell(f"{member.rows:,}" if member.rows else "", right=True),
        cell(seen),
        cell(key_fingerprint(member.key) if member.key else "", "dim"),
    ]
