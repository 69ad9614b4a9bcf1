"""Takes a table's bytes out of gzip and zip files. Each is measured before it is unpacked."""

import gzip
import io
import re
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from safe_tui.data.tables import limits
from safe_tui.data.tables.reading import EXPORT_AGAIN, refusing_damage
from safe_tui.data.tables.wording import listing, quote
from safe_tui.errors import InputError

ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_GZIP = b"\x1f\x8b"
_READ_ME = re.compile(r"(read.?me|licen[cs]e|notes?)\b.*|.*\.(md|pdf|docx?|rtf)", re.IGNORECASE)
_ENCRYPTED = 1  # among a zip entry's flags


def unpacked_bytes(path: Path) -> bytes:
    """A document that is itself a zip file, such as a workbook, stays whole."""
    try:
        size = path.stat().st_size
        limits.enforce(path, size, limits.MAX_BYTES, "bytes")
        with path.open("rb") as file:
            data = file.read(size)
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}.", "Give the path of a table that you may read."
        ) from error
    if data.startswith(ZIP):
        data = _unzip(path, data)
    return _gunzip(path, data) if data.startswith(_GZIP) else data


def _gunzip(path: Path, data: bytes) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as packed:
            # Seeking unpacks without keeping anything, so a bomb is measured at no cost in memory.
            size = packed.seek(limits.MAX_BYTES + 1)
            limits.enforce(path, size, limits.MAX_BYTES, "bytes once unpacked")
            packed.seek(0)
            return packed.read(size)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path.name} is a damaged gzip file.", EXPORT_AGAIN) from error


def _unzip(path: Path, data: bytes) -> bytes:
    with refusing_damage(path, "xlsx or zip"), zipfile.ZipFile(io.BytesIO(data)) as archive:
        if {"[Content_Types].xml", "mimetype"}.intersection(archive.namelist()):
            return data
        entry = _the_table(path, archive.infolist())
        limits.enforce(path, entry.file_size, limits.MAX_BYTES, "bytes once unpacked")
        # The other methods unpack a whole block at once, whatever size the entry declares.
        is_plain = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if entry.flag_bits & _ENCRYPTED or not is_plain:
            raise InputError(
                f"{path.name} is a zip file with a password, or with an unusual compression.",
                "Unpack it, and give the table itself.",
            )
        with archive.open(entry) as member:
            return member.read(entry.file_size)


def _the_table(path: Path, entries: list[zipfile.ZipInfo]) -> zipfile.ZipInfo:
    """The only file that is not a read-me."""
    names = {entry: PurePosixPath(entry.filename) for entry in entries if not entry.is_dir()}
    # macOS and Office put files of their own beside the user's.
    files = [entry for entry, name in names.items() if not name.name.startswith((".", "~$"))]
    tables = [entry for entry in files if not _READ_ME.fullmatch(names[entry].name)] or files
    if len(tables) != 1:
        held = listing(quote(entry.filename) for entry in tables) or "nothing"
        raise InputError(
            f"{path.name} is a zip file that should hold one table, and holds {held}.",
            "Unpack it, and give the table itself.",
        )
    return tables[0]
