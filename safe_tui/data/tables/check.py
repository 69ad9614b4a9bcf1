"""A site's report on its own table, before anything is approved."""

from pathlib import Path

import numpy as np

from safe_tui.data.tables.findings import findings
from safe_tui.data.tables.parsing import Categories, parse_table
from safe_tui.data.tables.wording import counted, listing
from safe_tui.records import Record
from safe_tui.study.schema import TableSchema

_FEW_ROWS = 10


class TableReport(Record):
    """It quotes cells and counts patients, so it is for the site's own screen alone."""

    rows: int
    left_out: int
    classes: dict[str, int]
    missing: dict[str, float]  # each feature's share of rows without a value
    unknown: dict[str, dict[str, int]]  # the categories that the study lacks, by feature
    notices: tuple[str, ...]  # how the file was read
    warnings: tuple[str, ...]  # what deserves a second look

    def lines(self) -> list[str]:
        counts = [f"{name} {count:,}" for name, count in self.classes.items()]
        if len(self.classes) == 2:
            (negative, negatives), (positive, positives) = self.classes.items()
            counts = [
                f"{counted(negatives, 'negative')} ({negative})",
                f"{counted(positives, 'positive')} ({positive})",
            ]
        gaps = sorted(self.missing.items(), key=lambda gap: -gap[1])
        shares = [f"{name} {_percent(share)}" for name, share in gaps if share]
        return [
            f"Rows: {self.rows:,} usable, {self.left_out:,} left out",
            f"Classes: {', '.join(counts)}",
            f"Missing: {listing(shares, 30) or 'none'}",
            *(f"Note: {notice}" for notice in self.notices),
            *(f"Warning: {warning}" for warning in self.warnings),
        ]


def check_table(path: Path, schema: TableSchema) -> TableReport:
    """Read a table as training would. Raises InputError wherever `load_dataset` does."""
    parsed = parse_table(path, schema)
    counts = np.bincount(parsed.labels, minlength=len(schema.classes)).tolist()
    classes = dict(zip(schema.class_names, counts, strict=True))
    rare = [
        f"The class {name} has {'only ' + counted(count, 'row') if count else 'no rows'}."
        for name, count in classes.items()
        if count < _FEW_ROWS
    ]
    return TableReport(
        rows=parsed.labels.size,
        left_out=parsed.left_out,
        classes=classes,
        missing={column.feature.name: column.missing().mean() for column in parsed.columns},
        unknown={
            column.feature.name: dict(column.matcher.unknown)
            for column in parsed.columns
            if isinstance(column, Categories) and column.matcher.unknown
        },
        notices=tuple(parsed.notices),
        warnings=(*rare, *findings(parsed)),
    )


def _percent(share: float) -> str:
    """Rounded, but never to none or to all."""
    return "<1%" if share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"
