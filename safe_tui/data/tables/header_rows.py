"""Headers that are not one cell for each column: those of several rows, and R's short one."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, zip_longest

from safe_tui.cells.columns import Row
from safe_tui.cells.numbers import parse_number
from safe_tui.cells.spellings import MISSING
from safe_tui.data.tables.reading import Reading
from safe_tui.study.schema import fold, name_key

_MOST_ROWS = 3  # of a header
_IDENTIFIER = re.compile(r"(^|\W)(id|mrn|nr|no|number|patient|subject|record|case)$")


def is_data(cells: Sequence[str]) -> bool:
    """Whether a row is mostly numbers, other than the 0, 1, 2, ... that pandas names columns."""
    filled = [cell for cell in cells if fold(cell) not in MISSING]
    numbers = [number.value for cell in filled if (number := parse_number(cell))]
    counts_up = len(numbers) > 1 and numbers == [numbers[0] + i for i in range(len(numbers))]
    return 2 * len(numbers) > len(filled) and not counts_up


def has_row_names(rows: list[Row], keys: set[str]) -> bool:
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


def join_stacked(reading: Reading, rows: list[Row], keys: set[str]) -> list[Row]:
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
            return not is_data(upper) and not is_data(lower)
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
