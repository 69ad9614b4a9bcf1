"""The cells of a sheet that hold something, as text.

openpyxl's public readers either hold a whole sheet, with an object for each cell of a merged
range, or pad each row to its last formatted cell and drop what is hidden, merged or a formula.
So this module, and no other, calls the parser of rows that both stand on.
"""

import datetime
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, iterparse

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils import range_boundaries
from openpyxl.worksheet._reader import FORMULA_TAG, ROW_TAG, VALUE_TAG, WorkSheetParser

from safe_tui.cells.numbers import number_text

_MERGE = re.compile(rb"""<(?:\w+:)?mergeCell\s[^<>]*?ref=["']([$A-Z\d:]+)""")
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')  # in a number format, such as the % of 0"%"


class SheetRow(NamedTuple):
    line: int
    texts: dict[int, str]  # by column, from 0
    formulas: dict[int, str | None]  # each one's saved result, if it has one
    is_hidden: bool


def sheet_rows(sheet: Any) -> Iterator[SheetRow]:
    """The rows of a read-only sheet that have a value or a formula."""

    @cache
    def number_format(style: int) -> str:
        try:
            code = ReadOnlyCell(sheet, 1, 1, None, style_id=style).number_format
        except IndexError:  # some exporters name a style that they do not write
            return ""
        return _LITERAL.sub("", code or "").partition(";")[0]

    book = sheet.parent
    with sheet._get_source() as xml:
        parser: Any = WorkSheetParser(
            xml,
            sheet._shared_strings,
            True,
            book.epoch,
            book._date_formats,
            book._timedelta_formats,
        )
        for _, row in iterparse(xml):
            if row.tag != ROW_TAG:
                continue
            line, cells = parser.parse_row(row)
            texts, formulas = {}, {}
            for cell, element in zip(cells, row, strict=True):
                at, value = cell["column"] - 1, cell["value"]
                if value is not None and (
                    text := _text(value, number_format(cell["style_id"] or 0))
                ):
                    texts[at] = text
                if element.find(FORMULA_TAG) is not None:
                    formulas[at] = texts.get(at, "" if _gave_empty_text(element) else None)
            if texts or formulas:
                is_hidden = row.get("hidden") in ("1", "true") or row.get("ht") in ("0", "0.0")
                yield SheetRow(line, texts, formulas, is_hidden)
            row.clear()
            parser.row_dimensions.clear()


class Range(NamedTuple):
    top: int
    bottom: int  # its last line
    start: int
    stop: int  # past its last column


def merged_ranges(sheet: Any) -> list[Range]:
    """They are listed after the cells, which a search passes far sooner than a parser."""
    with sheet._get_source() as file:
        xml = file.read()
    found: list[Any] = [range_boundaries(cells.decode()) for cells in _MERGE.findall(xml)]
    return [Range(top, bottom, left - 1, right) for left, top, right, bottom in found]


def _gave_empty_text(cell: Element) -> bool:
    kind = cell.get("t")
    return kind in ("s", "inlineStr") or (kind == "str" and cell.find(VALUE_TAG) is not None)


def _text(value: object, number_format: str) -> str:
    """A format counts where it changes what a number means, but it never rounds one."""
    if isinstance(value, str):
        return value.replace("_x000D_", "\r")  # as Excel stores it
    if type(value) is datetime.date:  # Strict Open XML's
        return f"{value} 00:00:00"
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if "%" in number_format:
        # In decimal, because 0.55 * 100 is 55.00000000000001.
        return number_text(float(Decimal(repr(value)).scaleb(2))) + "%"
    text = number_text(value)
    is_padded = text.isdigit() and not number_format.strip("0")
    return text.zfill(len(number_format)) if is_padded else text  # a code such as 0389
