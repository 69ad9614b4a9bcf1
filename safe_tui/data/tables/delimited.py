"""Splits text into rows."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from safe_tui.cells.columns import Block, Row
from safe_tui.data.tables import limits
from safe_tui.data.tables.reading import EXPORT_AGAIN, Reading
from safe_tui.errors import InputError

_SEPARATORS = "\t;,|"  # in a tie the rarer wins: commas also stand in numbers and names
_SPACED_NAMES = re.compile(r'"[^"\r\n]*"( "[^"\r\n]*")+[\r\n]')  # the default of R's write.table
_LARGE = 2**20  # bytes from which the fast path repays its import
_FIRST_CHUNK = 2**16  # small, because each separator is tried on it
_CHUNK = 2**22


class Delimited(Reading):
    separator: str

    def __init__(self, path: Path, utf8: bytes, separator: str) -> None:
        self._path, self._utf8 = path, utf8
        self.separator = separator
        self.is_large = len(utf8) > _LARGE

    def parts(self) -> Iterator[Row | Block]:
        bulk = self.is_large and self.separator != " "  # Arrow takes two spaces for an empty cell
        return _parts(self._path, _chunks(self._utf8), self.separator, bulk=bulk)


def text_readings(path: Path, text: str) -> list[Reading]:
    """One for each separator."""
    separators = " " if _SPACED_NAMES.match(text) else _SEPARATORS
    # One dash or emoji makes a string twice or four times the size of its UTF-8.
    utf8 = text.encode()
    return [Delimited(path, utf8, separator) for separator in separators]


def _parts(
    path: Path, chunks: Iterator[str], separator: str, *, bulk: bool
) -> Iterator[Row | Block]:
    """With `bulk`, the regular stretches of the text come as blocks."""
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


def _chunks(utf8: bytes) -> Iterator[str]:
    """Stretches of whole lines."""
    text = io.TextIOWrapper(io.BytesIO(utf8), "utf-8", newline="")
    size = _FIRST_CHUNK
    while chunk := text.read(size) + text.readline(limits.MAX_LINE_LENGTH + 1):
        yield chunk
        size = _CHUNK


def _feed(path: Path, waiting: deque[str], chunks: Iterator[str], number: int) -> Iterator[str]:
    """The waiting lines, and those of further chunks if a quoted cell runs on into them."""
    while waiting:
        line = waiting.popleft()
        limits.enforce(path, len(line), limits.MAX_LINE_LENGTH, "characters in a line")
        if "\0" in line:
            raise InputError(
                f"{path.name}, line {number} holds a NUL character: the file is damaged, "
                "is not text, or is UTF-16 without a byte-order mark.",
                EXPORT_AGAIN,
            )
        yield line.lstrip("\ufeff")  # files that were joined have a byte-order mark each
        number += 1
        if not waiting:
            waiting.extend(io.StringIO(next(chunks, ""), newline=""))
