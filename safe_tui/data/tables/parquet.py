"""Reads Parquet, by column."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from safe_tui.cells.columns import Block, Row
from safe_tui.data.tables import limits
from safe_tui.data.tables.arrow import ArrowCells
from safe_tui.data.tables.reading import Reading, refusing_damage
from safe_tui.study.schema import MAX_COLUMNS

_BYTE_TYPES = pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary


class Parquet(Reading):
    is_large = True

    def __init__(self, path: Path, data: bytes) -> None:
        self._path, self._data = path, data

    def parts(self) -> Iterator[Row | Block]:
        with refusing_damage(self._path, "Parquet"):
            yield from _parts(self._path, self._data)


def _columns(schema: pa.Schema) -> list[int]:
    """pandas saves a frame's index last. It goes first, so that it is not taken for the label."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    is_column = [name not in index for name in schema.names]
    return sorted(range(len(is_column)), key=is_column.__getitem__)


def _parts(path: Path, data: bytes) -> Iterator[Row | Block]:
    """The names as line 1, and then the rows."""
    about = pyarrow.parquet.read_metadata(pa.BufferReader(data))
    size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
    limits.enforce(path, about.num_rows, limits.MAX_ROWS, "rows")
    limits.enforce(path, about.num_columns, MAX_COLUMNS, "columns")
    limits.enforce(path, size, limits.MAX_BYTES, "bytes once unpacked")
    # Strings are measured while still in their dictionary, where a long one is held only once.
    file = pyarrow.parquet.ParquetFile(
        pa.BufferReader(data), read_dictionary=list(range(about.num_columns))
    )
    names, kept = file.schema_arrow.names, _columns(file.schema_arrow)
    yield 1, [names[at] for at in kept]
    line, size = 2, 0
    for batch in file.iter_batches(max(1000, 200_000 // about.num_columns), use_threads=False):
        columns = []
        for column in map(batch.column, kept):
            if pa.types.is_dictionary(column.type):
                lengths = pc.binary_length(column.dictionary).take(column.indices)
                size += pc.sum(lengths, min_count=0).as_py()
                limits.enforce(path, size, limits.MAX_BYTES, "bytes once unpacked")
                column = column.dictionary_decode()
            if any(is_bytes(column.type) for is_bytes in _BYTE_TYPES):
                column = pa.array([(b or b"").decode(errors="replace") for b in column.to_pylist()])
            column.validate(full=True)
            columns.append(ArrowCells(column))
        if batch.num_rows:
            yield Block(np.arange(line, line := line + batch.num_rows), columns)
