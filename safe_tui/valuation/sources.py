"""Names the installed code, so that what other code left on disk is not used."""

import hashlib
from functools import cache
from pathlib import Path


@cache
def source_digest(subpackage: str = "") -> str:
    """The digest of every Python file of this package, or of one folder in it."""
    digest = hashlib.sha256()
    for file in sorted((Path(__file__).parent / subpackage).rglob("*.py")):
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()
