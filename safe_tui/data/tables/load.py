"""Turns a table into a model's inputs, as the study's schema says."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.cells.categories import RARE, UNKNOWN
from safe_tui.data.checked import CheckedData
from safe_tui.data.dataset import Dataset, Inputs, LeftOut, Lost
from safe_tui.data.mapping.entries import NO_MAPPING, SiteMapping
from safe_tui.data.tables.complete_cases import incomplete_rows
from safe_tui.data.tables.findings import CLIP, findings
from safe_tui.data.tables.parsing import Numbers, Parsed, parse_table
from safe_tui.data.target_findings import target_findings
from safe_tui.data.unclipped import Unclipped
from safe_tui.findings import listing
from safe_tui.study.schema import TableSchema

_BLOCK_INPUTS = 2**19


def check_table(
    path: Path, schema: TableSchema, mapping: SiteMapping = NO_MAPPING, *, is_test_set: bool = False
) -> CheckedData:
    """The rows that have one of the study's labels, and what there is to say of them."""
    parsed = parse_table(path, schema, mapping, is_test_set=is_test_set)
    found = [*parsed.findings]
    found += target_findings(schema, parsed.labels, parsed.lines, is_test_set=is_test_set)
    found += findings(parsed, schema, is_test_set=is_test_set)
    incomplete = np.zeros(parsed.lines.size, bool)
    if schema.takes_complete_cases:
        incomplete = incomplete_rows(path, parsed, found, labelled=True)
    missing = {column.feature.name: column.missing().mean() for column in parsed.columns}
    gaps = sorted(missing.items(), key=lambda gap: -gap[1])
    shares = [f"{name} {_percent(share)}" for name, share in gaps if share]
    whose = np.full(incomplete.size, -1) if parsed.patients is None else parsed.patients
    data = Dataset(
        _encode(parsed, schema),
        parsed.labels,
        parsed.groups,
        tuple(found),
        parsed.patients,
        parsed.is_test,
        unclipped=_unclipped(parsed) if schema.clip else None,
        left_out=LeftOut(parsed.no_label, Lost.of(whose[incomplete])),
    )
    if incomplete.any():
        data = data.take(np.flatnonzero(~incomplete))
    left_out = parsed.left_out + int(incomplete.sum())
    return CheckedData.of(schema, data, left_out, f"Missing: {listing(shares, 30) or 'none'}")


def load_table_inputs(path: Path, schema: TableSchema, mapping: SiteMapping) -> Inputs:
    parsed = parse_table(path, schema, mapping, labelled=False)
    found, incomplete = [*parsed.findings, *findings(parsed, schema)], None
    if schema.takes_complete_cases:
        incomplete = incomplete_rows(path, parsed, found, labelled=False)
    inputs, lines = _encode(parsed, schema), parsed.lines.tolist()
    return Inputs(inputs, lines, "line", tuple(found), incomplete=incomplete)


def _percent(share: float) -> str:
    """Rounded, but never to none or to all."""
    return "<1%" if share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _unclipped(parsed: Parsed) -> Unclipped:
    by_input, at = {}, 0
    for column in parsed.columns:
        if isinstance(column, Numbers):
            scaled = (column.values - column.feature.centre) / column.feature.scale
            rows = np.flatnonzero((np.abs(scaled) > CLIP) & ~column.missing())
            by_input[at] = rows, scaled[rows]
        at += column.feature.width
    return Unclipped.gather(parsed.lines.size, by_input)


def _encode(parsed: Parsed, schema: TableSchema) -> NDArray[Any]:
    """Each input depends on its cell alone, through steps that IEEE 754 rounds in one way."""
    width, reach = schema.width, CLIP if schema.clip else np.inf
    inputs = np.zeros((parsed.lines.size, width), np.float32 if schema.clip else np.float64)
    flags = [column.missing() for column in parsed.columns]
    step = max(1000, _BLOCK_INPUTS // width)  # a block's rows stay in the cache between columns
    for start in range(0, len(inputs), step):
        rows, at = slice(start, start + step), 0
        for column, missing in zip(parsed.columns, flags, strict=True):
            block = inputs[rows, at : at + column.feature.width]
            if isinstance(column, Numbers):
                scaled = (column.values[rows] - column.feature.centre) / column.feature.scale
                block[:, 0] = np.where(missing[rows], 0.0, np.clip(scaled, -reach, reach))
            else:
                categories, codes = column.feature.categories, column.codes[rows]
                block[:, :-1] = codes[:, None] == np.arange(len(categories))
                if RARE in categories:
                    block[codes == UNKNOWN, categories.index(RARE)] = 1
            block[:, -1] = missing[rows]
            at += column.feature.width
    inputs += 0.0  # -0.0 has other bytes than 0.0
    return inputs
