"""Turns a table into a model's inputs, as the study's schema says."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.dataset import Dataset, Inputs
from safe_tui.data.tables.findings import CLIP, findings
from safe_tui.data.tables.parsing import Numbers, Parsed, parse_table
from safe_tui.study.schema import TableSchema

_BLOCK_INPUTS = 2**19


def load_table(path: Path, schema: TableSchema, *, is_test_set: bool = False) -> Dataset:
    parsed = parse_table(path, schema, is_test_set=is_test_set)
    notices = (*parsed.notices, *findings(parsed))
    return Dataset(_encode(parsed, schema.width), parsed.labels, parsed.groups, notices)


def load_table_inputs(path: Path, schema: TableSchema) -> Inputs:
    parsed = parse_table(path, schema, labelled=False)
    notices = (*parsed.notices, *findings(parsed))
    return Inputs(_encode(parsed, schema.width), parsed.lines.tolist(), "line", notices)


def _encode(parsed: Parsed, width: int) -> NDArray[np.float32]:
    """Each input depends on its cell alone, through steps that IEEE 754 rounds in one way."""
    inputs = np.zeros((parsed.lines.size, width), dtype=np.float32)
    flags = [column.missing() for column in parsed.columns]
    step = max(1000, _BLOCK_INPUTS // width)  # a block's rows stay in the cache between columns
    for start in range(0, len(inputs), step):
        rows, at = slice(start, start + step), 0
        for column, missing in zip(parsed.columns, flags, strict=True):
            block = inputs[rows, at : at + column.feature.width]
            if isinstance(column, Numbers):
                scaled = (column.values[rows] - column.feature.centre) / column.feature.scale
                block[:, 0] = np.where(missing[rows], 0.0, np.clip(scaled, -CLIP, CLIP))
            else:
                block[:, :-1] = column.codes[rows, None] == np.arange(column.feature.width - 1)
            block[:, -1] = missing[rows]
            at += column.feature.width
    inputs += 0.0  # -0.0 has other bytes than 0.0
    return inputs
