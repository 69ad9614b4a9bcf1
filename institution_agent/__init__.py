"""`safe-agent`: the site's protocol, journal, service and screens."""

__all__: list[str] = []
