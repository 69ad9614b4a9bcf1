"""Opens a file of any supported format as rows of text."""

import csv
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
from safe_tui.data.tables.numbers import number_text
from safe_tui.errors import InputError
from safe_tui.study.schema import MAX_COLUMNS

Row = tuple[int, list[str]]  # the line that a row starts on, and its cells

_SEPARATORS = "\t;,|"  # in a tie the rarer wins: commas also stand in numbers and names
_SAVE_AGAIN = "Export the table again, as CSV, xlsx or Parquet."


@dataclass(frozen=True)
class Reading:
    """One way to read a file: a text file with one separator, or one sheet of a workbook."""

    rows: Callable[[], Iterator[Row]]
    separator: str | None = None
    sheet: str | None = None


def readings(path: Path) -> list[Reading]:
    """The ways to read `path`. Its content gives its format, since names are often wrong."""
    data = _read_bytes(path)
    if data.startswith(b"PK\x03\x04"):
        return _workbook_readings(path, data)
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        return [Reading(partial(_bounded, path, partial(_parquet_rows, path, data)))]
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
        raise _not_text(path)
    return [
        Reading(partial(_text_rows, path, data, match.encoding, separator), separator)
        for separator in _SEPARATORS
    ]


def _read_bytes(path: Path) -> bytes:
    try:
        limits.enforce(path, path.stat().st_size, limits.MAX_BYTES, "bytes")
        with path.open("rb") as file:
            data = file.read(limits.MAX_BYTES)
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


def _not_text(path: Path) -> InputError:
    return InputError(
        f"{path.name} is not xlsx, Parquet, or text in UTF-8, UTF-16 or Windows-1252.", _SAVE_AGAIN
    )


def _text_rows(path: Path, data: bytes, encoding: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(
        _lines(path, data, encoding), delimiter=separator, skipinitialspace=True, strict=True
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path.name}, line {line}: a quoted cell does not end where it should, "
            f"or a cell has over {csv.field_size_limit():,} characters.",
            'Close the quote, and write a quote inside a cell as "".',
        ) from error
    except UnicodeError as error:
        raise _not_text(path) from error


def _lines(path: Path, data: bytes, encoding: str) -> Iterator[str]:
    text = io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
    for number, line in enumerate(iter(lambda: text.readline(limits.MAX_LINE_LENGTH + 1), ""), 1):
        limits.enforce(path, len(line), limits.MAX_LINE_LENGTH, "characters in a line")
        if "\0" in line:
            raise InputError(
                f"{path.name}, line {number} holds a NUL character: the file is damaged, "
                "is not text, or is UTF-16 without a byte-order mark.",
                _SAVE_AGAIN,
            )
        yield line.lstrip("\ufeff")  # files that were joined have a byte-order mark each


@contextmanager
def _refusing_damage(path: Path, kind: str) -> Iterator[None]:
    """The readers of packed formats raise errors of a dozen types for a damaged file."""
    try:
        yield
    except (InputError, ImportError):
        raise
    except Exception as error:
        raise InputError(f"{path.name} is not a readable {kind} file.", _SAVE_AGAIN) from error


def _bounded(path: Path, rows: Callable[[], Iterator[Row]]) -> Iterator[Row]:
    """Hold a packed format to the limits of text: it can name one long string in every cell."""
    size = 0
    for line, cells in rows():
        length = sum(map(len, cells)) + len(cells)
        size += length
        limits.enforce(path, length, limits.MAX_LINE_LENGTH, "characters in a line")
        limits.enforce(path, size, limits.MAX_BYTES, "bytes once unpacked")
        yield line, cells


def _workbook_readings(path: Path, data: bytes) -> list[Reading]:
    import openpyxl

    # openpyxl warns of styles and extensions that it skips, none of which holds a value.
    warnings.filterwarnings("ignore", module=r"openpyxl\.")
    with _refusing_damage(path, "xlsx"):
        size = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())
        limits.enforce(path, size, limits.MAX_WORKBOOK_BYTES, "bytes once unpacked")
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    return [
        Reading(partial(_bounded, path, partial(_sheet_rows, path, sheet)), sheet=sheet.title)
        for sheet in book.worksheets
        if sheet.sheet_state == "visible"
    ]


def _sheet_rows(path: Path, sheet: Any) -> Iterator[Row]:
    with _refusing_damage(path, "xlsx"):
        sheet.reset_dimensions()  # some exporters state a size that cuts the table short
        for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
            yield line, [_cell_text(value) for value in values]


def _parquet_rows(path: Path, data: bytes) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    with _refusing_damage(path, "Parquet"):
        about = pyarrow.parquet.read_metadata(pyarrow.BufferReader(data))
        size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        limits.enforce(path, about.num_rows, limits.MAX_ROWS, "rows")
        limits.enforce(path, about.num_columns, MAX_COLUMNS, "columns")
        limits.enforce(path, size, limits.MAX_BYTES, "bytes once unpacked")
        # Strings stay in their dictionary, where a long one is held once and not once a row.
        file = pyarrow.parquet.ParquetFile(
            pyarrow.BufferReader(data), read_dictionary=list(range(about.num_columns))
        )
        yield 1, list(file.schema_arrow.names)
        line = 2
        for batch in file.iter_batches(batch_size=200_000 // about.num_columns):
            for cells in zip(*map(_parquet_texts, batch.columns), strict=True):
                yield line, list(cells)
                line += 1


def _parquet_texts(column: Any) -> list[str]:
    import pyarrow.compute
    from pyarrow import types

    if types.is_dictionary(column.type):
        used = column.indices.dictionary_encode(null_encoding="encode")
        texts = [_cell_text(value) for value in column.dictionary.take(used.dictionary).to_pylist()]
        return [texts[index] for index in used.indices.to_pylist()]
    if not (types.is_primitive(column.type) or types.is_decimal(column.type)):
        return [_cell_text(value) for value in column.to_pylist()]
    # Arrow prints a float32 as 2.3, where Python would widen it to 2.299999952.
    cast = column.cast("string").fill_null("")
    cast = pyarrow.compute.replace_substring_regex(cast, r"^(-?\d{1,3}\.\d{3})$", r"\10")
    return list(cast.to_pylist())


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        return number_text(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else str(value)
