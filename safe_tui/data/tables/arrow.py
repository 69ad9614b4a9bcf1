"""The fast path for large files: Arrow splits and converts whole columns at once.

It takes only what it reads exactly as the plain path does, and hands the rest back. Importing
Arrow costs time and memory, so this module is loaded only when a file needs it.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from safe_tui.cells.columns import Block, Reads
from safe_tui.study.schema import MAX_COLUMNS, MAX_MAGNITUDE

_PLAIN_BYTES = b"0123456789.,+-eE"


class ArrowCells:
    def __init__(self, array: Any) -> None:
        self._array = array

    @cached_property
    def _text(self) -> Any:
        array = self._array
        if pa.types.is_nested(array.type) or isinstance(array.type, pa.BaseExtensionType):
            array = pa.array(["" if each is None else str(each) for each in array.to_pylist()])
        text = array.cast(pa.string()).fill_null("")
        if pa.types.is_floating(array.type) or pa.types.is_decimal(array.type):
            # A stored number is never doubtful: see `number_text`.
            return pc.replace_substring_regex(text, r"^(-?\d{1,3}\.\d{3})$", r"\10")
        return pc.utf8_trim_whitespace(text)

    def __getitem__(self, row: int) -> str:
        return str(ArrowCells(self._array.take([row % len(self._array)]))._text[0].as_py())

    def distinct(self) -> tuple[list[str], NDArray[np.integer]]:
        encoded = self._text.dictionary_encode()
        return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()

    def plain_numbers(self, missing: Collection[str]) -> Reads | None:
        # A float32 goes through its text, where it is 2.3 and not 2.299999952.
        if pa.types.is_integer(self._array.type) or pa.types.is_float64(self._array.type):
            values = self._array.to_numpy(zero_copy_only=False).astype(np.float64)
            marks = +Counter({".": np.count_nonzero(values[np.isfinite(values)] % 1)})
            reads: Reads | None = Reads(values, np.zeros(values.size, np.uint8), marks)
        else:
            reads = _read_numbers(self._text, missing)
        return None if reads is None or (np.abs(reads.values) > MAX_MAGNITUDE).any() else reads

    def keep(self, rows: NDArray[np.bool_]) -> Self:
        return type(self)(self._array.filter(pa.array(rows)))

    def equal(self, text: str) -> NDArray[np.bool_]:
        return np.asarray(pc.equal(self._text, text))

    def texts(self) -> Sequence[str]:
        return list(self._text.to_pylist())


def _read_numbers(text: Any, missing: Collection[str]) -> Reads | None:
    present = pc.invert(pc.is_in(text, value_set=pa.array(list(missing), pa.string())))
    numbers = text.filter(present)
    reads = Reads(np.full(len(text), np.nan), np.zeros(len(text), np.uint8), Counter())
    if not len(numbers):
        return reads
    _, offset_bytes, characters = numbers.buffers()
    offsets = np.frombuffer(offset_bytes, np.int32, len(numbers) + 1, 4 * numbers.offset)
    data = characters.to_pybytes()[: offsets[-1]]
    if data.translate(None, _PLAIN_BYTES):
        return None
    pointed = [None, offset_bytes, pa.py_buffer(data.replace(b",", b"."))]
    try:
        values = pa.Array.from_buffers(pa.string(), len(numbers), pointed, 0, numbers.offset)
        reads.values[rows := np.asarray(present)] = values.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    if b"." in data or b"," in data:
        reads.doubts[rows] = doubts = _doubtful_marks(np.frombuffer(data, np.uint8), offsets)
        proofs = {m: data.count(ord(m)) - np.count_nonzero(doubts == ord(m)) for m in ".,"}
        reads.marks.update(+Counter(proofs))
    return reads


def _doubtful_marks(data: NDArray[np.uint8], offsets: NDArray[np.int32]) -> NDArray[np.uint8]:
    """The mark of each valid number that has one to three digits, a mark and three digits."""
    marks = data.take(offsets[1:] - 4, mode="clip")
    rows = np.flatnonzero((marks == ord(".")) | (marks == ord(",")))
    starts, ends = offsets[rows], offsets[rows + 1]
    starts += (data[starts] == ord("-")) | (data[starts] == ord("+"))
    doubtful = (ends - starts >= 5) & (ends - starts <= 7) & (data[starts] != ord("0"))
    for back in (2, 3):  # no exponent
        doubtful &= data.take(ends - back, mode="clip") <= ord("9")
    doubts = np.zeros_like(marks)
    doubts[rows[doubtful]] = marks[rows[doubtful]]
    return doubts


def from_texts(cells: Sequence[str]) -> ArrowCells:
    return ArrowCells(pa.array(cells, pa.string()))


def split(chunk: str, first_line: int, separator: str) -> tuple[Block, int] | None:
    """The rows of whole lines of text, and the count of lines; None if they are irregular."""
    if "\0" in chunk or "\ufeff" in chunk:
        return None
    lines, blank = chunk.encode().splitlines(), f" {separator}".encode()
    filled = [at for at, line in enumerate(lines) if line.strip(blank)]
    if not filled or max(map(len, lines)) > csv.field_size_limit():
        return None
    data = b"\n".join([*map(lines.__getitem__, filled), b""])
    if b'"' in data:
        # Arrow forgives stray quotes, so it gets only those that enclose a cell on one line.
        mark = re.escape(separator).replace("\\\t", "\t")
        cells = rf'^(("([^"\n]|"")*"|[^"\n{mark}]*)[\n{mark}])*$'
        if not pc.match_substring_regex(pa.scalar(data), cells).as_py():
            return None
    width = len(next(csv.reader([lines[filled[0]].decode()], delimiter=separator)))
    if width > MAX_COLUMNS:
        return None
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data)),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    columns = [ArrowCells(column.combine_chunks()) for column in table.columns]
    return Block(np.array(filled, dtype=np.int64) + first_line, columns), len(lines)
