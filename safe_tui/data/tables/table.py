"""Whole tables as text, for dealing their rows out to other files."""

import csv
import io
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from safe_tui.cells.columns import TextCells
from safe_tui.cells.numbers import number_text, parse_number, split_limit
from safe_tui.data.tables import limits
from safe_tui.data.tables.header import find_columns
from safe_tui.data.tables.number_columns import NumberColumn, settle
from safe_tui.data.tables.source import TableSource
from safe_tui.errors import InputError
from safe_tui.files import write_atomically
from safe_tui.findings import Finding


@dataclass(frozen=True)
class Table:
    path: Path
    header: tuple[str, ...]
    rows: list[list[str]]
    findings: tuple[Finding, ...] = ()
    lines: Sequence[int] = ()

    def column(self, name: str) -> int:
        """The index of a column. Raises InputError unless exactly one has that name."""
        return find_columns(self.path, self.header, [name])[0]


def read_table(path: Path, expected: Collection[str] = ()) -> Table:
    """Read every cell as text. `expected` may name columns, which helps to find the header.

    Numbers come with a decimal point and no thousands separators, so rows from files of several
    locales keep their meaning when they are written into one.
    """
    source = TableSource(path, expected)
    lines: list[int] = []
    rows: list[list[str]] = []
    for line, cells in source.rows():
        limits.enforce(path, (len(rows) + 1) * len(cells), limits.MAX_TEXT_CELLS, "cells")
        lines.append(line)
        rows.append(cells)

    numbers = {}
    for index, name in enumerate(source.header):
        column = [row[index] for row in rows]
        # Words are passed over: a study may list them as its codes for a missing value.
        spellings = {cell: parse_number(split_limit(cell)[1]) for cell in set(column)}
        if any(number and number.mark for number in spellings.values()):
            numbers[index] = NumberColumn(path, name)
            plain = [split_limit(cell)[1] if spellings[cell] else "" for cell in column]
            numbers[index].add(TextCells(plain), lines)
    for index, values in settle(numbers, source.separator, source.findings).items():
        for row, value in zip(rows, values.tolist(), strict=True):
            sign, cell = split_limit(row[index])
            # A code such as 038.9 keeps its zeros.
            if not math.isnan(value) and ("," in cell or ("." in cell and cell[0] != "0")):
                row[index] = sign + number_text(value) + "%" * ("%" in cell)
    return Table(path, source.header, rows, tuple(source.findings), lines)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file in UTF-8, readable by its owner alone. Cells are written as they are."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    writer.writerows(rows)
    try:
        # The byte-order mark leaves a reader nothing to guess.
        write_atomically(path, text.getvalue().encode("utf-8-sig"), durable=False)
    except UnicodeEncodeError:
        cause = f"Cannot write {path}: a file's name that belongs in it is not valid UTF-8."
        raise InputError(cause, "Rename that file.") from None
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}.", "Choose a folder that you may write to."
        ) from error
