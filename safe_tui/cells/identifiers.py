"""Compares patients' ids as people type them, and as spreadsheets save them."""

import re

from safe_tui.cells.spellings import MISSING
from safe_tui.study.schema import fold

_PLACEHOLDER = re.compile(r"(anon|unknown|none|removed|redacted|de-?id)\D*|x+")
_WHOLE = re.compile(r"(\d+)[.,]0{1,2}")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,' ]\d{3})+")
_SCIENTIFIC = re.compile(r"(\d)(?:[.,](\d+))?e\+(\d\d)")
_RUNS = re.compile(r"\d+|[^\W\d_]+")
_LONG = 7  # digits. Such a record number is one number, however it is broken up


def id_key(cell: str) -> str:
    """Equal for `AB-0017`, `ab 17` and `AB17`, and for `17`, `017` and `17.0`. Empty for no id.

    `1-12` is not `11-2`, since trials number their patients within each site.
    """
    if cell.isascii() and cell.isdecimal():
        return cell.lstrip("0") or "0"
    text = fold(cell)
    if text in MISSING or _PLACEHOLDER.fullmatch(text):
        return ""
    if match := _SCIENTIFIC.fullmatch(text):
        text = (match[1] + (match[2] or "")).ljust(int(match[3]) + 1, "0")
    elif match := _WHOLE.fullmatch(text):
        text = match[1]
    runs = _RUNS.findall(text)
    if (digits := "".join(runs)).isdecimal() and (len(digits) >= _LONG or _GROUPED.fullmatch(text)):
        runs = [digits]
    return " ".join(run.lstrip("0") or "0" for run in runs)


def is_rounded(cell: str) -> bool:
    """Whether a spreadsheet has cut a long id short, as to `1.23457E+11`."""
    match = "+" in cell and _SCIENTIFIC.fullmatch(fold(cell))
    return bool(match and len(match[2] or "") + 2 < int(match[3]))
