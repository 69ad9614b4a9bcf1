"""What the agent's service tells its screens, beside the ledger."""

from safe_tui.homes.progress import ServiceProgress


class AgentProgress(ServiceProgress):
    address: str
    trouble: str | None = None
    """Why the coordinator cannot be reached, while it cannot."""
    needs_approval: bool = False
    unaccepted: tuple[str, ...] = ()
    """The sites whose new keys keep this one out of the secure round."""
    activity: str = "Starting"
    step: int = 0
    steps: int = 0
    loss: float | None = None
    losses: tuple[tuple[int, float], ...] = ()
    """The mean training loss of each recent round."""
