"""`safe-coordinator`: the study's protocol, server, service and screens."""

__all__: list[str] = []
