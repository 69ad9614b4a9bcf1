"""How a process shows that it is alive: it holds a lock, which the system frees at its death.

A process id would not do. A container or a hardened unit cannot see other processes, and ids are
used again.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

_MODE = 0o666
"""The service must be able to open a lock that root made. The home itself keeps others out."""
_SECOND_LOOK = 0.002
"""Another process that only looks holds the lock for an instant."""


@contextmanager
def holding(path: Path) -> Iterator[None]:
    with FileLock(path, mode=_MODE, thread_local=False).acquire(timeout=30):
        yield


def is_held(path: Path) -> bool:
    if not path.exists():
        return False
    try:
        with FileLock(path, mode=_MODE).acquire(timeout=_SECOND_LOOK, poll_interval=_SECOND_LOOK):
            return False
    except Timeout:
        return True
