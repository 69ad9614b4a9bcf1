"""What the views are given."""

from collections.abc import Sequence
from dataclasses import dataclass

from safe_tui.homes.home import StudyFolder
from safe_tui.ledger.statements import Finished, Statement
from safe_tui.protocol.state import StudyState
from safe_tui.trust.signing import key_fingerprint
from safe_tui.ui.prose import Paragraph


@dataclass(frozen=True)
class Snapshot:
    """A study as far as its ledger has been read."""

    state: StudyState | None
    history: Sequence[tuple[Statement, str]]
    folder: StudyFolder | None

    @property
    def result(self) -> Finished | None:
        ending = self.state.ending if self.state else None
        return ending if isinstance(ending, Finished) else None

    @property
    def why_no_values(self) -> str:
        if self.state and self.state.ending:
            return "The study failed, so there are no values."
        if self.state and self.state.phase == "valuing":
            return "The coordinator is valuing the heads."
        return "The values come at the end, once the sites have sent their heads and trained."


def fingerprints(state: StudyState) -> list[Paragraph]:
    """What people compare by phone."""
    groups = [state.digest[start : start + 8] for start in range(0, len(state.digest), 8)]
    return [
        ("Coordinator", key_fingerprint(state.frozen.coordinator_key)),
        ("Study digest", " ".join(groups[:4])),
        ("", " ".join(groups[4:])),
        ("Roster", state.roster_fingerprint or "not fixed until enrolment closes"),
    ]
