"""A site's report on its own table."""

from pathlib import Path

from safe_tui.data.report import Report, class_counts, rare_classes
from safe_tui.data.tables.findings import findings
from safe_tui.data.tables.parsing import parse_table
from safe_tui.data.tables.wording import listing
from safe_tui.study.schema import TableSchema


def check_table(path: Path, schema: TableSchema) -> Report:
    """Read a table as training would. Raises InputError wherever `load_dataset` does."""
    parsed = parse_table(path, schema)
    classes = class_counts(parsed.labels, schema.class_names)
    missing = {column.feature.name: column.missing().mean() for column in parsed.columns}
    gaps = sorted(missing.items(), key=lambda gap: -gap[1])
    shares = [f"{name} {_percent(share)}" for name, share in gaps if share]
    return Report(
        rows=parsed.labels.size,
        left_out=parsed.left_out,
        classes=classes,
        details=(f"Missing: {listing(shares, 30) or 'none'}",),
        notices=tuple(parsed.notices),
        warnings=(*rare_classes(classes), *findings(parsed)),
    )


def _percent(share: float) -> str:
    """Rounded, but never to none or to all."""
    return "<1%" if share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"
