"""Finds the table in a file: the separator or sheet, the header row, and a column by its name."""

import difflib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from safe_tui.cells.columns import Row
from safe_tui.cells.wording import listing, quote
from safe_tui.data.tables import limits
from safe_tui.data.tables.formats import readings
from safe_tui.data.tables.header_rows import has_row_names, is_data, join_stacked
from safe_tui.data.tables.reading import Reading
from safe_tui.errors import InputError
from safe_tui.findings import Finding
from safe_tui.study.schema import MAX_COLUMNS, name_key, tidy

_SEARCHED_ROWS = 100


@dataclass(frozen=True)
class Header:
    reading: Reading
    line: int  # its last
    cells: tuple[str, ...]  # as written, without padding
    matches: int  # how many of the expected names it has
    agreement: float  # the share of the rows below it that are as long as it is
    fault: InputError | None  # what stopped the search early
    has_row_names: bool  # in a first column, for which the header has no cell

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(map(tidy, self.cells))

    @property
    def merit(self) -> tuple[int, bool, float, int]:
        named = sum(map(bool, self.names))
        return self.matches, named > 1, round(self.agreement, 1), named


def find_header(path: Path, expected: Collection[str], findings: list[Finding]) -> Header:
    """The row that has most of the `expected` names, or else the first that spans the table."""
    keys = {name_key(name) for name in expected}
    found, faults = [], []
    for reading in readings(path):
        rows, fault = _first_rows(reading)
        if rows:
            found.append(_header_among(reading, rows, keys, fault))
        if fault:
            faults.append(fault)
    header = max(found, key=lambda each: each.merit, default=None)
    if header is None or sum(map(bool, header.names)) < 2 - header.matches:
        if faults:
            raise faults[0]
        raise InputError(
            f"{path.name} holds no table." if header else f"{path.name} is empty.",
            "Export a row of column names and then one row for each patient, "
            "with commas, semicolons or tabs between the cells.",
        )
    if header.fault:
        raise header.fault
    limits.enforce(path, len(header.names), MAX_COLUMNS, "columns")
    if not header.matches and is_data(header.names):
        raise InputError(
            f"{path.name} has no header: line {header.line} holds numbers, not column names.",
            "Add a first row that names each column.",
        )
    if header.has_row_names:
        cause = "The header is one cell short, so each row's first cell is passed over as its name."
        findings.append(Finding.notice("row-names", cause))
    if header.reading.sheet is not None and len(found) > 1:
        _check_sheets(path, header, found)
        cause = f"Only the sheet {quote(header.reading.sheet)} is read."
        findings.append(Finding.notice("one-sheet", cause))
    return header


def _first_rows(reading: Reading) -> tuple[list[Row], InputError | None]:
    """A wrong separator often breaks the quoting, so a fault only ends the sample."""
    rows = []
    try:
        for line, cells in islice(reading.rows(), _SEARCHED_ROWS):
            if any(map(str.strip, cells)):
                rows.append((line, cells[: MAX_COLUMNS + 1]))
    except InputError as fault:
        return rows, fault
    return rows, None


def _header_among(
    reading: Reading, rows: list[Row], keys: set[str], fault: InputError | None
) -> Header:
    named_rows = reading.separator is not None and has_row_names(rows, keys)
    if named_rows:
        rows = [(rows[0][0], ["", *rows[0][1]]), *rows[1:]]
    rows = join_stacked(reading, rows, keys)
    names = [{name_key(cell) for cell in cells} - {""} for _, cells in rows]
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in rows]
    fullest = sorted(filled)[-1 - len(filled) // 20]  # one row with a stray cell is no measure

    def merit(index: int) -> tuple[int, bool]:
        cells = rows[index][1]
        unnamed_index = len(cells) > 2 and not cells[0].strip()  # as pandas and R write one
        spans = filled[index] + unnamed_index >= 0.75 * fullest
        # A row of group titles above the names repeats itself.
        return len(names[index] & keys), spans and 2 * len(names[index]) > filled[index]

    best = max(range(len(rows)), key=merit)
    if not merit(best)[0] and is_data(rows[0][1]) and filled[0] >= 0.75 * fullest:
        best = 0
    line, cells = rows[best]
    alike = [reading.separator is None or len(row) == len(cells) for _, row in rows[best + 1 :]]
    agreement = sum(alike) / len(alike) if alike else 0.0
    stripped = tuple(map(str.strip, cells))
    return Header(reading, line, stripped, merit(best)[0], agreement, fault, named_rows)


def _check_sheets(path: Path, chosen: Header, found: list[Header]) -> None:
    def keys(header: Header) -> set[str]:
        return {name_key(name) for name in header.names} - {""}

    rivals = [
        header
        for header in found
        if keys(header) == keys(chosen) or header.matches == chosen.matches > 1
    ]
    if len(rivals) > 1:
        sheets = listing(quote(header.reading.sheet or "") for header in rivals)
        raise InputError(
            f"{path.name} has the table's columns on several sheets: {sheets}.",
            "Put all the rows on one sheet, and delete or hide the others.",
        )


def find_columns(path: Path, header: Sequence[str], names: Sequence[str]) -> list[int]:
    """Where each of `names` stands in `header`. Raises InputError unless it stands there once."""
    places: dict[str, list[int]] = {}
    for index, name in enumerate(header):
        places.setdefault(name_key(name), []).append(index)
    if absent := [name for name in names if name_key(name) not in places]:
        spare = places.keys() - {name_key(name) for name in names}
        present = listing(filter(None, header), 20)
        close = difflib.get_close_matches(name_key(absent[0]), spare, n=1)
        raise InputError(
            f"{path.name} has no column {listing(map(quote, absent))}.",
            f"If {quote(header[places[close[0]][0]])} is {quote(absent[0])}, use one name for both."
            if close
            else f"Correct the name or add the column. The file has: {present}.",
        )
    for name in names:
        if len(twice := places[name_key(name)]) > 1:
            raise InputError(
                f"{path.name} has {quote(name)} as columns {twice[0] + 1} and {twice[1] + 1}.",
                "Rename or delete one of them.",
            )
    return [places[name_key(name)][0] for name in names]
