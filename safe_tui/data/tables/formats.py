"""Tells a file's format by its content, since names are often wrong, and opens it."""

import gzip
import io
import re
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from safe_tui import extras
from safe_tui.data.tables import limits
from safe_tui.data.tables.delimited import text_readings
from safe_tui.data.tables.reading import EXPORT_AGAIN, Reading, refusing_damage
from safe_tui.decoding import decode
from safe_tui.errors import InputError
from safe_tui.findings import listing, quote

_HEAD = 1024

# How the files begin, by their program and the name of pyreadstat's reader.
_STATS = {
    ("SPSS", "sav"): rb"\$FL[23]@",
    ("SPSS", "por"): rb".{456,480}SPSSPORT",
    ("Stata", "dta"): rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    ("SAS", "sas7bdat"): rb"\0{12}\xc2\xea\x81\x60",
    ("SAS", "xport"): rb"HEADER RECORD\*{7}LIB",
}
_UNREAD = {
    "an old Excel workbook (.xls), or one with a password": rb"\xd0\xcf\x11\xe0",
    "an OpenDocument file, such as ODS": rb"PK.*mimetype.*application/vnd\.oasis",
    "a PDF document": rb"%PDF-",
    "an RTF document": rb"\{\\rtf",
    "an R data file": rb"RD[ABX][23]\n|X\n\0\0\0[\x02\x03]",
    "an Arrow or Feather file": rb"ARROW1\0|FEA1.*\0",
    "a Parquet file that was cut short": rb"PAR1\x15",
    "an SQLite database": rb"SQLite format 3\0",
    "an Access database": rb"\0\x01\0\0Standard (Jet|ACE) DB",
    "an HDF5 file": rb"\x89HDF",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "a NumPy array": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "a SAS catalog of formats": rb"\0{12}\xc2\xea\x81\x63",
    "a SAS CPORT file": rb"\*\*COMPRESSED\*\* ",
    "an image": rb"\x89PNG|\xff\xd8\xff|II\*\0|MM\0\*|.{128}DICM\x02\0",
    "a tar archive": rb".{257}ustar[\0 ]",
    "packed by bzip2": rb"BZh\d1AY&SY",
    "packed by xz": rb"\xfd7zXZ",
    "packed by Zstandard": rb"\x28\xb5\x2f\xfd",
    "a 7-Zip archive": rb"7z\xbc\xaf",
    "a RAR archive": rb"Rar!\x1a",
}
# Both ends of the text, because a table may have a title that begins in any way.
_UNREAD_TEXTS = {
    "JSON": r"""\s*(\[\s*)?(\{\s*"|\[\s*["\d-]).*[\]}]\s*""",
    "HTML": r"\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|head|meta|style|table|div)\b.*>\s*",
    "XML": r"\s*<[?a-z].*</[\w:.-]+>\s*",
}
ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_GZIP = b"\x1f\x8b"
_READ_ME = re.compile(r"(read.?me|licen[cs]e|notes?)\b.*|.*\.(md|pdf|docx?|rtf)", re.IGNORECASE)
_ENCRYPTED = 1  # among a zip entry's flags


def readings(path: Path) -> list[Reading]:
    """The ways to read `path`. Only the reader that it needs is loaded."""
    data = unpacked_bytes(path)
    head = data[:_HEAD]
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        from safe_tui.data.tables.parquet import Parquet

        return [Parquet(path, data)]
    for (program, kind), start in _STATS.items():
        if re.match(start, head, re.DOTALL):
            extras.require("stats", "pyreadstat", needed_by=f"The {program} file {path.name}")
            from safe_tui.data.tables.stats import StatsFile

            return [StatsFile(path, data, program, kind)]
    for name, start in _UNREAD.items():
        if re.match(start, head, re.DOTALL):
            raise _unread(path, name)
    if data.startswith(ZIP):
        from safe_tui.data.tables.workbook import visible_sheets

        return list(visible_sheets(path, data))
    text = decode(data, path.name)
    del data  # a large file should not be held twice
    ends = (text[:_HEAD] + text[-_HEAD:]).encode()
    for name, shape in _UNREAD_TEXTS.items():
        if re.fullmatch(shape.encode(), ends, re.DOTALL | re.IGNORECASE):
            raise _unread(path, name)
    return text_readings(path, text)


def _unread(path: Path, name: str) -> InputError:
    return InputError(f"{path.name} is {name}, which SaFE does not read as a table.", EXPORT_AGAIN)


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
