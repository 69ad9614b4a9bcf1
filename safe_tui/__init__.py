"""What the coordinator and the agents stand on. The public library is `safe_tui.valuation`."""

__all__: list[str] = []
