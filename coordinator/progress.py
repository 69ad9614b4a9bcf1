"""What the coordinator's service tells its screens, beside the ledger."""

from safe_tui.homes.progress import ServiceProgress
from safe_tui.valuation import Progress


class CoordinatorProgress(ServiceProgress):
    waiting_since: float
    """When enrolment or the open round began to wait, in Unix seconds."""
    last_seen: dict[str, int]
    online: tuple[str, ...]
    step: str | None = None
    """Of a secure round."""
    awaited: tuple[str, ...] = ()
    """At that step."""
    valuation: Progress | None
