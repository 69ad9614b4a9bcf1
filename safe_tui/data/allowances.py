"""The doubts that an operator has allowed, kept so that the next command does not ask again."""

import hashlib
from collections.abc import Collection, Iterable
from pathlib import Path

from pydantic import Field

from safe_tui.findings import Finding
from safe_tui.records import Digest, StoredRecord

ALLOWED_FILE = "allowed.json"


class _Allowed(StoredRecord):
    doubts: dict[Digest, str] = Field(default={})
    """Each one's name, by the digest of its words, which differ once the data does."""


def allowed_before(folder: Path, findings: Iterable[Finding]) -> frozenset[str]:
    """The names under which every doubt is one that was allowed, word for word."""
    known, doubts = _read(folder).doubts, [each for each in findings if each.is_doubt]
    fresh = {each.name for each in doubts if _digest(each) not in known}
    return frozenset(each.name for each in doubts) - fresh


def allow(folder: Path, findings: Collection[Finding], names: Collection[str]) -> frozenset[str]:
    """Note the doubts that have one of these names. Returns all the names that are allowed."""
    if new := {_digest(f): f.name for f in findings if f.is_doubt and f.name in names}:
        _Allowed(doubts=_read(folder).doubts | new).save(folder / ALLOWED_FILE)
    return allowed_before(folder, findings)


def all_allowed(folder: Path) -> frozenset[str]:
    return frozenset(_read(folder).doubts.values())


def _read(folder: Path) -> _Allowed:
    file = folder / ALLOWED_FILE
    return _Allowed.load(file, "Delete it, and allow them again.") if file.exists() else _Allowed()


def _digest(doubt: Finding) -> str:
    return hashlib.sha256(f"{doubt.name} {doubt.cause}".encode(errors="replace")).hexdigest()
