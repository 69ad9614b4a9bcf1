"""How large a table may be. The limits on columns and categories are the schema's."""

from pathlib import Path

from safe_tui.errors import InputError

MAX_BYTES = 2**30  # unpacked
MAX_WORKBOOK_BYTES = 2**28  # unpacked; lower, because a workbook's strings are all held at once
MAX_LINE_LENGTH = 2**20
MAX_ROWS = 5_000_000
MAX_CELLS = 100_000_000  # rows times the columns that the study reads
MAX_INPUTS = 250_000_000  # rows times the model's inputs
MAX_TEXT_CELLS = 20_000_000  # where a whole table is held as text


def enforce(path: Path, amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise InputError(
            f"{path.name} has more than {limit:,} {unit}, which is the limit.",
            "Export fewer rows, or only the columns that the study uses.",
        )
