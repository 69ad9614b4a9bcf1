"""Finds images that a set holds more than once."""

import hashlib
from collections.abc import Callable, Hashable, Sequence

from safe_tui.data.images.files import slices_in
from safe_tui.data.images.picture import Flaw, UnusableError
from safe_tui.data.images.sets import ImageSet
from safe_tui.findings import TOLERATED, Doubt, Finding

_WHOLESALE = 0.1  # of the images. Published sets have a few copies too
_COPIES = Flaw(
    Doubt.COPIED_ROWS, "repeated an earlier one, and would count again", "Give each image once."
)
_CONFLICTS = Flaw(
    Doubt.CONFLICTING_LABELS,
    "repeated an earlier one of another class",
    "Give each image once, with its one right label.",
)


def copied_images(
    contents: Sequence[Hashable], labels: Sequence[Hashable], name: Callable[[int], str]
) -> list[Finding]:
    """`contents` are equal where the images are."""
    seen: dict[Hashable, int] = {}
    copies: list[str] = []
    conflicts: list[str] = []
    for row, content in enumerate(contents):
        if (first := seen.setdefault(content, row)) != row:
            pair = f"{name(row)} = {name(first)}"
            (copies if labels[first] == labels[row] else conflicts).append(pair)
    total = len(contents)
    # One pair is no pattern, however small the set.
    return [
        flaw.finding(pairs, total, only_if=len(pairs) > max(1, share * total))
        for flaw, pairs, share in (
            (_COPIES, copies, _WHOLESALE),
            (_CONFLICTS, conflicts, TOLERATED),
        )
        if pairs
    ]


def stored_contents(found: ImageSet) -> list[bytes]:
    """A digest of each image as it is stored, for which nothing is decoded."""
    return [_stored_digest(found, row) for row in range(len(found.names))]


def _stored_digest(found: ImageSet, row: int) -> bytes:
    try:
        if found.files is None:
            return hashlib.sha256(found.read(row).values.tobytes()).digest()
        path, digest = found.files[row], hashlib.sha256()
        for file in slices_in(path) if path.is_dir() else [path]:
            with file.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
        return digest.digest()
    except (OSError, UnusableError):  # it is named when it is decoded
        return str(row).encode()
