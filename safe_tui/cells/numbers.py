"""Reads numbers as people write them, with either decimal mark.

Most cells can be read in one way only. `1,234` and `1.234` cannot: they are *doubtful*, and are
read as decimals until their column decides.
"""

import re
from typing import NamedTuple

from safe_tui.study.schema import MAX_MAGNITUDE, fold

_DOUBTFUL = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_UNGROUPED = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(
    r"(?P<whole>[+-]?[1-9]\d{0,2}(?P<group>[.,' ])(?:\d{2,3}(?P=group))*\d{3})"
    r"(?:(?!(?P=group))(?P<mark>[.,])(?P<fraction>\d+))?",
    re.ASCII,
)
_LIMIT = re.compile(r"\s*([<>]=?|=[<>]|[\u2264\u2265])\s*(.+)", re.DOTALL)
_OTHER_MARK = {".": ",", ",": "."}


class Number(NamedTuple):
    value: float
    mark: str  # the decimal mark that the spelling shows or implies, if any
    doubtful: bool = False


def parse_number(cell: str) -> Number | None:
    """The finite number that a cell spells, or None. A percentage is as shown: 55% is 55."""
    if not cell.isascii() and any(char.isdigit() and not char.isdecimal() for char in cell):
        return None  # folding would turn a superscript into a digit: ten cubed into 103
    text = fold(cell)
    if is_percent := text.endswith("%"):
        text = text[:-1].rstrip()
    if _UNGROUPED.fullmatch(text):
        mark = "." if "." in text else "," if "," in text else ""
        number = Number(float(text.replace(",", ".")), mark, bool(_DOUBTFUL.fullmatch(text)))
    elif match := _GROUPED.fullmatch(text):
        group = match["group"]
        if group != "," and re.search(r"\D\d\d" + re.escape(group), match["whole"][1:]):
            return None  # only India groups by two, with commas; 1.02.003 is a code
        digits = f"{match['whole'].replace(group, '')}.{match['fraction'] or 0}"
        number = Number(float(digits), match["mark"] or _OTHER_MARK.get(group, ""))
    else:
        return None
    if is_percent:  # never in the thousands, so its mark is a decimal mark
        number = number._replace(doubtful=False)
    return number if abs(number.value) <= MAX_MAGNITUDE else None


def split_limit(cell: str) -> tuple[str, str]:
    """A result beyond an assay's limit, such as `<0.01`, as its sign and the rest."""
    match = _LIMIT.fullmatch(cell)
    return (match[1], match[2]) if match else ("", cell)


def number_text(value: float) -> str:
    """A spelling that reads back as exactly `value`, and is never doubtful."""
    text = repr(value).removesuffix(".0")
    return text + "0" if _DOUBTFUL.fullmatch(text) else text
