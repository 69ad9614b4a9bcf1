"""Opens a file of any supported format as rows of text."""

import gzip
import io
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import charset_normalizer

from safe_tui.data.tables import limits
from safe_tui.data.tables.cells import Block, Row
from safe_tui.data.tables.delimited import text_parts
from safe_tui.data.tables.numbers import number_text
from safe_tui.errors import InputError

_LARGE = 2**20  # bytes of text from which the fast path repays its import
_SEPARATORS = "\t;,|"  # in a tie the rarer wins: commas also stand in numbers and names
_SAVE_AGAIN = "Export the table again, as CSV, xlsx or Parquet."


@dataclass(frozen=True)
class Reading:
    """One way to read a file: a text file with one separator, or one sheet of a workbook."""

    parts: Callable[[], Iterator[Row | Block]]
    separator: str | None = None
    sheet: str | None = None
    is_large: bool = False

    def rows(self) -> Iterator[Row]:
        for part in self.parts():
            yield from part.rows() if isinstance(part, Block) else [part]


def readings(path: Path) -> list[Reading]:
    """The ways to read `path`. Its content gives its format, since names are often wrong."""
    data = _read_bytes(path)
    if data.startswith(b"PK\x03\x04"):
        return _workbook_readings(path, data)
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        return [Reading(partial(_parquet_parts, path, data), is_large=True)]
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(
            f"{path.name} is an old Excel workbook (.xls), or one with a password.",
            "Save it as xlsx without a password, or as CSV.",
        )
    # A table of codes and punctuation looks like noise, so no amount of "mess" disqualifies it.
    match = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=float("inf")
    ).best()
    if match is None:
        raise InputError(
            f"{path.name} is not xlsx, Parquet, or text in UTF-8, UTF-16 or Windows-1252.",
            _SAVE_AGAIN,
        )
    large = len(data) > _LARGE
    parts = partial(text_parts, path, data, match.encoding, bulk=large)
    return [Reading(partial(parts, mark), mark, is_large=large) for mark in _SEPARATORS]


def _read_bytes(path: Path) -> bytes:
    try:
        size = path.stat().st_size
        limits.enforce(path, size, limits.MAX_BYTES, "bytes")
        with path.open("rb") as file:
            data = file.read(size)
        if not data.startswith(b"\x1f\x8b"):
            return data
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as packed:
            # Seeking unpacks without keeping anything, so a bomb is measured at no cost in memory.
            size = packed.seek(limits.MAX_BYTES + 1)
            limits.enforce(path, size, limits.MAX_BYTES, "bytes once unpacked")
            packed.seek(0)
            return packed.read(size)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path.name} is a damaged gzip file.", _SAVE_AGAIN) from error
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}.", "Give the path of a table that you may read."
        ) from error


@contextmanager
def _refusing_damage(path: Path, kind: str) -> Iterator[None]:
    """The readers of packed formats raise errors of a dozen types for a damaged file."""
    try:
        yield
    except (InputError, ImportError):
        raise
    except Exception as error:
        raise InputError(f"{path.name} is not a readable {kind} file.", _SAVE_AGAIN) from error


def _workbook_readings(path: Path, data: bytes) -> list[Reading]:
    import openpyxl

    # openpyxl warns of styles and extensions that it skips, none of which holds a value.
    warnings.filterwarnings("ignore", module=r"openpyxl\.")
    with _refusing_damage(path, "xlsx"):
        size = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())
        limits.enforce(path, size, limits.MAX_WORKBOOK_BYTES, "bytes once unpacked")
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    return [
        Reading(partial(_sheet_rows, path, sheet), sheet=sheet.title)
        for sheet in book.worksheets
        if sheet.sheet_state == "visible"
    ]


def _sheet_rows(path: Path, sheet: Any) -> Iterator[Row]:
    with _refusing_damage(path, "xlsx"):
        sheet.reset_dimensions()  # some exporters state a size that cuts the table short
        size = 0
        for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
            cells = [_cell_text(value) for value in values]
            size += sum(map(len, cells)) + len(cells)  # each cell can name one long string
            limits.enforce(path, size, limits.MAX_BYTES, "bytes once unpacked")
            yield line, cells


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        return number_text(value)
    return "" if value is None else str(value)


def _parquet_parts(path: Path, data: bytes) -> Iterator[Row | Block]:
    from safe_tui.data.tables.parquet import parquet_parts

    with _refusing_damage(path, "Parquet"):
        yield from parquet_parts(path, data)
