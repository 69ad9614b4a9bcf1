"""Writes that a crash cannot leave half done."""

import os
import tempfile
from pathlib import Path


def write_atomically(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Replace `path` with `data`, readable by its owner alone.

    With `durable`, the file also survives a power cut once this returns.
    """
    descriptor, scratch = tempfile.mkstemp(dir=path.parent, prefix=".partial-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(descriptor)
        Path(scratch).replace(path)
    except BaseException:
        Path(scratch).unlink(missing_ok=True)
        raise
    if durable:
        sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Make the folder's list of names survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def cache_folder(name: str) -> Path | None:
    """None where it cannot be written, because that is no reason to refuse the work."""
    from platformdirs import user_cache_path

    folder = user_cache_path("safe-tui") / name
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    return folder if nearest.is_dir() and os.access(nearest, os.W_OK) else None
