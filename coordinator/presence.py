"""Which sites are in touch. It is kept beside the ledger, and a restart forgets it."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

_GRACE_SECONDS = 10
"""An agent always has a call open, but for the moment between two."""


class Presence:
    def __init__(self) -> None:
        self.last_seen: dict[str, float] = {}
        self._calls: Counter[str] = Counter()
        self._started = time.time()

    @contextmanager
    def call(self, site: str) -> Iterator[None]:
        self._calls[site] += 1
        self.last_seen[site] = time.time()
        try:
            yield
        finally:
            self._calls[site] -= 1
            self.last_seen[site] = time.time()

    def __contains__(self, site: object) -> bool:
        """Whether the site is online. Just after a start, each has the benefit of the doubt."""
        assert isinstance(site, str)
        silence = time.time() - self.last_seen.get(site, self._started)
        return self._calls[site] > 0 or silence < _GRACE_SECONDS
