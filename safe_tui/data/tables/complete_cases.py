"""Finds the rows that lack a predictor, for a study that takes only complete ones."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from safe_tui.cells.categories import RARE, UNKNOWN
from safe_tui.data.tables.parsing import Categories, Numbers, Parsed
from safe_tui.errors import InputError
from safe_tui.findings import Finding, listing
from safe_tui.text import counted

_REMEDY = (
    "Fill them in, or have the study leave such columns out with data.ignore, or set "
    'data.missing_values = "indicator".'
)


def incomplete_rows(
    path: Path, parsed: Parsed, findings: list[Finding], *, labelled: bool
) -> NDArray[np.bool_]:
    """Adds a notice that names the columns to blame. Raises InputError if no row is complete."""
    gaps = {column.feature.name: _gaps(column) for column in parsed.columns}
    incomplete: NDArray[np.bool_] = np.logical_or.reduce(list(gaps.values()))
    if not incomplete.any():
        return incomplete
    counts = {name: int(gap.sum()) for name, gap in gaps.items() if gap.any()}
    worst = sorted(counts, key=lambda name: -counts[name])
    blamed = listing((f"{name} ({counts[name]:,})" for name in worst), 10)
    remedy = _REMEDY if labelled else "Fill them in."
    if incomplete.all():
        raise InputError(
            f"The study takes only complete rows, and {path.name} has none among its "
            f"{counted(incomplete.size, 'row')}. They lack a usable value of: {blamed}.",
            remedy,
        )
    cause = (
        f"The study takes only complete rows. {incomplete.sum():,} of {incomplete.size:,} "
        f"{'left out' if labelled else 'get no prediction'}, for lack of a usable value of: "
        f"{blamed}."
    )
    findings.append(Finding.notice("incomplete-rows", cause, remedy, parsed.lines[incomplete][0]))
    return incomplete


def _gaps(column: Numbers | Categories) -> NDArray[np.bool_]:
    if isinstance(column, Numbers) or RARE in column.feature.categories:
        return column.missing()
    return column.missing() | np.equal(column.codes, UNKNOWN)
