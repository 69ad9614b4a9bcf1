"""Splits text into rows."""

import csv
import io
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from safe_tui.data.tables import limits
from safe_tui.data.tables.cells import Block, Row
from safe_tui.errors import InputError

_FIRST_CHUNK = 2**16  # small, because each separator is tried on it
_CHUNK = 2**22


def text_parts(
    path: Path, data: bytes, encoding: str, separator: str, *, bulk: bool
) -> Iterator[Row | Block]:
    """The rows of a text. With `bulk`, its regular stretches come as blocks."""
    chunks = _chunks(path, data, encoding)
    line = 1
    for chunk in chunks:
        if bulk and line > 1:
            from safe_tui.data.tables.arrow import split

            if regular := split(chunk, line, separator):
                yield regular[0]
                line += regular[1]
                continue
        waiting = deque(io.StringIO(chunk, newline=""))
        lines = _feed(path, waiting, chunks, line)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        first = line
        while waiting:
            try:
                cells = next(reader)
            except csv.Error as error:
                raise InputError(
                    f"{path.name}, line {line}: a quoted cell does not end where it should, "
                    f"or a cell has over {csv.field_size_limit():,} characters.",
                    'Close the quote, and write a quote inside a cell as "".',
                ) from error
            yield line, cells
            line = first + reader.line_num


def _chunks(path: Path, data: bytes, encoding: str) -> Iterator[str]:
    """Stretches of whole lines."""
    text = io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
    size = _FIRST_CHUNK
    try:
        while chunk := text.read(size) + text.readline(limits.MAX_LINE_LENGTH + 1):
            yield chunk
            size = _CHUNK
    except UnicodeError as error:
        raise InputError(
            f"{path.name} mixes encodings, or is damaged.", "Export the table again, in UTF-8."
        ) from error


def _feed(path: Path, waiting: deque[str], chunks: Iterator[str], number: int) -> Iterator[str]:
    """The waiting lines, and those of further chunks if a quoted cell runs on into them."""
    while waiting:
        line = waiting.popleft()
        limits.enforce(path, len(line), limits.MAX_LINE_LENGTH, "characters in a line")
        if "\0" in line:
            raise InputError(
                f"{path.name}, line {number} holds a NUL character: the file is damaged, "
                "is not text, or is UTF-16 without a byte-order mark.",
                "Export the table again, as CSV, xlsx or Parquet.",
            )
        yield line.lstrip("\ufeff")  # files that were joined have a byte-order mark each
        number += 1
        if not waiting:
            waiting.extend(io.StringIO(next(chunks, ""), newline=""))
