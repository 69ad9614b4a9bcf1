"""What the runner needs from whatever runs shards."""

from typing import Any, Protocol

from numpy.typing import NDArray

from safe_tui.valuation.results import Worker


class Pool(Protocol):
    """Starts on its shards when it is built. Raises SafeError when it cannot go on."""

    def next_finished(self, timeout: float) -> tuple[int, NDArray[Any]] | None:
        """A shard and its result, or None if none finishes in time."""

    def workers(self) -> tuple[Worker, ...]: ...

    def close(self) -> None:
        """Stop at once, and leave no process behind."""
