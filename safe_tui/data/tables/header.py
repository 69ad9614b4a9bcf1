"""Finds the table in a file: the separator or sheet, the header row, and a column by its name."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise, zip_longest
from pathlib import Path

from safe_tui.cells.columns import Row
from safe_tui.cells.numbers import parse_number
from safe_tui.cells.spellings import MISSING
from safe_tui.data.tables import limits
from safe_tui.data.tables.formats import readings
from safe_tui.data.tables.reading import Reading
from safe_tui.errors import InputError
from safe_tui.findings import Finding, listing, quote
from safe_tui.study.schema import MAX_COLUMNS, fold, name_key, tidy

_SEARCHED_ROWS = 100

_MOST_ROWS = 3  # of a header
_IDENTIFIER = re.compile(r"(^|\W)(id|mrn|nr|no|number|patient|subject|record|case)$")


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
    if not header.matches and _is_data(header.names):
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
    named_rows = reading.separator is not None and _has_row_names(rows, keys)
    if named_rows:
        rows = [(rows[0][0], ["", *rows[0][1]]), *rows[1:]]
    rows = _join_stacked(reading, rows, keys)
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
    if not merit(best)[0] and _is_data(rows[0][1]) and filled[0] >= 0.75 * fullest:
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


def find_columns(
    path: Path, header: Sequence[str], names: Sequence[str], own: Sequence[str] = ()
) -> list[int]:
    """Where each of `names` stands in `header`. Raises InputError unless it stands there once.

    `own` is the header as the file has it, where a mapping has renamed its columns.
    """
    places: dict[str, list[int]] = {}
    for index, name in enumerate(header):
        places.setdefault(name_key(name), []).append(index)
    if absent := [name for name in names if name_key(name) not in places]:
        spare = places.keys() - {name_key(name) for name in names}
        present = listing(filter(None, own or header), 20)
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


def _is_data(cells: Sequence[str]) -> bool:
    """Whether a row is mostly numbers, other than the 0, 1, 2, ... that pandas names columns."""
    filled = [cell for cell in cells if fold(cell) not in MISSING]
    numbers = [number.value for cell in filled if (number := parse_number(cell))]
    counts_up = len(numbers) > 1 and numbers == [numbers[0] + i for i in range(len(numbers))]
    return 2 * len(numbers) > len(filled) and not counts_up


def _has_row_names(rows: list[Row], keys: set[str]) -> bool:
    """Whether each row begins with a name that the header lacks, as from R's `write.table`.

    A header that lacks its last name is as short, and to mistake it would shift every column.
    """
    header, *body = (cells for _, cells in rows)
    if len(header) < 2 or len(body) < 3 or any(len(cells) != len(header) + 1 for cells in body):
        return False
    if not any(cells[-1].strip() for cells in body):
        return False  # the rows end in a separator
    if not keys.intersection(map(name_key, header)) and not any(map(parse_number, body[0][1:])):
        return False  # a title, above the header
    names = [cells[0].strip() for cells in body]
    if "" in names or len(set(names)) < len(names):
        return False
    if _IDENTIFIER.search(name_key(header[0])) and len({cells[1] for cells in body}) < len(body):
        return False  # the first name is the first column's
    if not all(map(str.isdecimal, names)):
        return not any(map(parse_number, names))
    # A few whole numbers may well differ by chance.
    return len(names) >= 50 or all((len(a), a) < (len(b), b) for a, b in pairwise(names))


def _join_stacked(reading: Reading, rows: list[Row], keys: set[str]) -> list[Row]:
    """The rows, with those that make up one header joined into one, on its last line."""
    stacks: list[list[Row]] = []
    for at, row in enumerate(rows):
        if at and len(stacks[-1]) < _MOST_ROWS and _go_together(reading, rows[at - 1 :], keys):
            stacks[-1].append(row)
        else:
            stacks.append([row])
    return [
        (stack[-1][0], _names([cells for _, cells in stack], keys)) if stack[1:] else stack[0]
        for stack in stacks
    ]


def _go_together(reading: Reading, rows: list[Row], keys: set[str]) -> bool:
    """Whether the second row holds the names under the first one's titles."""
    if len(rows) < 3 or rows[1][0] != rows[0][0] + 1:
        return False
    (line, upper), (_, lower), (_, below) = rows[:3]
    # A name that is merged down to the next row, over a column that has values.
    for at, bottom in reading.merged_down(line).items():
        if bottom - line < _MOST_ROWS and any(_cell(cells, at) for n, cells in rows if n > bottom):
            return not _is_data(upper) and not _is_data(lower)
    # With nothing merged, the rows interlock: the upper has the names that the lower lacks.
    columns = range(len(upper))
    if not any(_cell(upper, at) and not _cell(lower, at) and _cell(below, at) for at in columns):
        return False

    def is_name(at: int) -> bool:
        if fold(cell := _cell(lower, at)) in MISSING:
            return False
        return name_key(cell) in keys or bool(parse_number(_cell(below, at)))

    return any(
        _cell(upper, at) and not _cell(upper, at + 1) and is_name(at) and is_name(at + 1)
        for at in columns
    ) and not any(map(parse_number, upper + lower))


def _cell(cells: list[str], at: int) -> str:
    return cells[at].strip() if at < len(cells) else ""


def _names(stack: list[list[str]], keys: set[str]) -> list[str]:
    """Each column's cells as one name, without a unit or a shared title that it can do without."""
    columns = [[cell.strip() for cell in each] for each in zip_longest(*stack, fillvalue="")]
    own = [list(filter(None, column)) for column in columns]
    is_titled = [False] * len(columns)
    for at, (left, column) in enumerate(pairwise(columns)):
        first = next((level for level, cell in enumerate(column) if cell), 0)
        if any(left[:first]):  # a title stands only over the first of its columns
            column[:first] = left[:first]
            is_titled[at] = is_titled[at + 1] = True
    worded = [[cell for cell in column if cell[:1] not in "(["] for column in columns]
    short = [" ".join(each[-1:] if is_titled[at] else each) for at, each in enumerate(worded)]
    repeats = Counter(map(name_key, short))
    names = []
    for column, parts, name in zip(columns, own, short, strict=True):
        whole = " ".join(filter(None, column))
        known = [each for each in (whole, *reversed(parts)) if name_key(each) in keys]
        is_clear = name and repeats[name_key(name)] == 1 and not parse_number(name)
        names.append(known[0] if known else name if is_clear else whole)
    return names
