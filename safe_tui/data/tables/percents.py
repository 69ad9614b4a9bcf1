"""Decides whether a cell that shows 55% means 55 or 0.55."""

from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from safe_tui.cells.wording import quote
from safe_tui.errors import InputError
from safe_tui.findings import Finding
from safe_tui.text import counted

_LARGEST_FRACTION = 2  # a column of a greater size in the study is not one of fractions
_SLACK = 4  # by which factor a site's size may differ from the study's
_FEW = 10


def read_percents(
    name: str, shown: NDArray[np.float64], typical: float | None, findings: list[Finding]
) -> NDArray[np.float64]:
    """The numbers as `shown`, unless the column's `typical` size in the study is a fraction's."""
    example = float(shown[np.abs(shown).argmax()])
    values, reason = shown, "as shown"
    if example and typical and typical <= _LARGEST_FRACTION:
        # The study may hold fractions, or small percentages, such as those of basophils.
        ratio = float(np.abs(shown).mean() + shown.std()) / typical
        if ratio >= 100 / _SLACK:
            distinct, places = np.unique(shown, return_inverse=True)
            values = np.array(list(map(_fraction, distinct.tolist())))[places]
            reason = "as the fractions that the study has"
        elif ratio > _SLACK or shown.size < _FEW:
            raise InputError(
                f"In the column {quote(name)}, {example:g}% may mean {example:g} or "
                f"{_fraction(example):g}, and the study's scale does not show which.",
                "Write plain numbers in the study's unit, without a percent sign or format.",
            )
    reading = example if values is shown else _fraction(example)
    cause = (
        f"{counted(shown.size, 'percentage')} read {reason}, such as {example:g}% as {reading:g}"
    )
    findings.append(Finding.notice("percent", f"{name}: {cause}."))
    return values


def _fraction(percent: float) -> float:
    """In decimal, so that 7.1% has the bits of 0.071."""
    return float(Decimal(repr(percent)).scaleb(-2))
