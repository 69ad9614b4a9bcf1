"""Reads the sheets of an Excel workbook as Excel shows them."""

import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import openpyxl

from safe_tui.cells.columns import Row
from safe_tui.data.tables import limits
from safe_tui.data.tables.reading import EXPORT_AGAIN, Layout, Reading, refusing_damage
from safe_tui.data.tables.sheet_cells import Range, merged_ranges, sheet_rows
from safe_tui.errors import InputError
from safe_tui.findings import Doubt, Finding, listing, quote
from safe_tui.text import counted

_COLUMNS = 16_384  # of any sheet

_OTHER_DOCUMENTS = {
    "xl/workbook.bin": "a binary Excel workbook (.xlsb)",
    "word/document.xml": "a Word document",
    "ppt/presentation.xml": "a PowerPoint presentation",
}
# As far as cells go, Strict Open XML differs from the usual kind only in its namespaces.
_USUAL_NAMESPACES = {
    b"purl.oclc.org/ooxml/spreadsheetml/": b"schemas.openxmlformats.org/spreadsheetml/2006/",
    b"purl.oclc.org/ooxml/officeDocument/": b"schemas.openxmlformats.org/officeDocument/2006/",
}
_ASKS_TO_CALCULATE = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")


class Merges:
    """Follows the ranges down a sheet. A range costs nothing for the empty rows that it covers."""

    def __init__(self, ranges: Iterable[Range], width: int) -> None:
        self._ahead = sorted(ranges, reverse=True)
        self._width = width
        self._open: dict[int, tuple[Range, str]] = {}  # by column, with the range's value

    def split(self, line: int, texts: dict[int, str]) -> tuple[dict[int, str], dict[int, str]]:
        """The cells that a row shows of its own, and those to which a range gives its value.

        Lines must come in order. Some programs keep the old values under a range, unseen.
        """
        while self._ahead and self._ahead[-1].top <= line:
            cells = self._ahead.pop()
            if cells.bottom >= line:
                value = texts.get(cells.start, "") if cells.top == line else ""
                for at in range(cells.start, min(cells.stop, self._width)):
                    self._open[at] = cells, value
        self._open = {at: each for at, each in self._open.items() if each[0].bottom >= line}
        given = {
            at: value
            for at, (cells, value) in self._open.items()
            if (cells.top, cells.start) != (line, at)
        }
        own = {at: text for at, text in texts.items() if at < self._width and at not in given}
        return own, given

    def columns_of(self, at: int) -> slice:
        """The columns that the last row's cell spans."""
        return slice(at, self._open[at][0].stop if at in self._open else at + 1)


class Sheet(Reading):
    def __init__(self, path: Path, sheet: Any, *, is_uncalculated: bool) -> None:
        """`is_uncalculated` says that the workbook asks to be calculated when it is opened."""
        self.sheet = sheet.title
        self._path, self._sheet = path, sheet
        self._is_uncalculated = is_uncalculated
        self._seen = _Seen()

    @cached_property
    def _ranges(self) -> list[Range]:
        return merged_ranges(self._sheet)

    def merged_down(self, line: int) -> dict[int, int]:
        return {each.start: each.bottom for each in self._ranges if each.top <= line < each.bottom}

    def parts(self) -> Iterator[Row]:
        with refusing_damage(self._path, "xlsx"):
            merges = Merges(self._ranges, _COLUMNS)
            for row in sheet_rows(self._sheet):
                if own := merges.split(row.line, row.texts)[0]:
                    yield row.line, [own.get(at, "") for at in range(max(own) + 1)]

    def body(self, layout: Layout) -> Iterator[Row]:
        seen = self._seen = _Seen()
        size, width = 0, len(layout.names)
        with refusing_damage(self._path, "xlsx"):
            merges = Merges([each for each in self._ranges if each.top > layout.line], width)
            for line, texts, formulas, is_hidden in sheet_rows(self._sheet):
                if line <= layout.line:
                    continue
                own, given = merges.split(line, texts)
                for at, result in formulas.items():
                    if at in layout.used and at not in given:
                        seen.add_formula(at, line, result)
                # A patient whose cells are all merged over two rows is one patient.
                if not any(map(str.strip, own.values())):
                    continue
                if len(own) == 1 and _is_banner(layout.names[merges.columns_of(*own)]):
                    seen.banners.append(line)
                    continue
                cells = [""] * width
                for at, text in (own | given).items():
                    cells[at] = text
                size += sum(map(len, cells)) + width  # each cell can name one long string
                limits.enforce(self._path, size, limits.MAX_BYTES, "bytes once unpacked")
                seen.rows += 1
                if is_hidden:
                    seen.hidden.append(line)
                if any(text and at in layout.used for at, text in given.items()):
                    seen.merged.append(line)
                yield line, cells

    def review(self, layout: Layout, skipped: Collection[int]) -> list[Finding]:
        self._require_results(layout, skipped)
        seen, found = self._seen, []
        if hidden := [line for line in seen.hidden if line not in skipped]:
            cause = (
                f"The sheet hides {len(hidden):,} of its {counted(seen.rows - len(skipped), 'row')}"
                ", by a filter or by hand. Hidden rows are read like the others."
            )
            remedy = "Copy the rows that belong to a new workbook, or show them all."
            found.append(Finding.doubt(Doubt.HIDDEN_ROWS, cause, remedy, hidden[0]))
        if merged := [line for line in seen.merged if line not in skipped]:
            cause = (
                f"In {counted(len(merged), 'row')}, a merged cell's value is read for each cell."
            )
            found.append(Finding.notice("merged-cells", cause, "", merged[0]))
        if seen.banners:
            lines = f"Line{'s' * (len(seen.banners) > 1)} {listing(map(str, seen.banners))}"
            cause = f"{lines} left out: a note, not a row of the table."
            found.append(Finding.notice("skipped-lines", cause))
        return found

    def _require_results(self, layout: Layout, skipped: Collection[int]) -> None:
        suspects = list(self._seen.unsaved.items())
        if self._is_uncalculated:
            # Libraries that cannot calculate save either no result, or 0 for every one.
            zeros = self._seen.zeros.items()
            suspects += [(at, lines) for at, lines in zeros if at not in self._seen.calculated]
        for at, lines in suspects:
            if lines := [line for line in lines if line not in skipped]:
                more = f", like {len(lines) - 1:,} more in that column" * (len(lines) > 1)
                raise InputError(
                    f"{self._path.name}, line {lines[0]}, column {quote(layout.names[at])}: "
                    f"a formula has no saved result{more}.",
                    "Open the workbook in a spreadsheet program, recalculate and save it.",
                )


def _is_banner(names: tuple[str, ...]) -> bool:
    """Whether a row's only cell, merged across these columns, is a subtitle or a footnote."""
    return sum(map(bool, names)) > 1


class _Seen:
    """The lines of note in one pass over a sheet."""

    def __init__(self) -> None:
        self.rows = 0
        self.hidden: list[int] = []
        self.merged: list[int] = []
        self.banners: list[int] = []
        self.unsaved: dict[int, list[int]] = {}  # formulas, by column
        self.zeros: dict[int, list[int]] = {}
        self.calculated: set[int] = set()

    def add_formula(self, at: int, line: int, result: str | None) -> None:
        if result is None:
            self.unsaved.setdefault(at, []).append(line)
        elif result.removesuffix("%") == "0":
            self.zeros.setdefault(at, []).append(line)
        else:
            self.calculated.add(at)


def visible_sheets(path: Path, data: bytes) -> list[Sheet]:
    # openpyxl warns of styles and extensions that it skips, none of which holds a value.
    warnings.filterwarnings("ignore", module=r"openpyxl\.")
    with refusing_damage(path, "xlsx"), zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = sum(part.file_size for part in archive.infolist())
        limits.enforce(path, size, limits.MAX_WORKBOOK_BYTES, "bytes once unpacked")
        names = archive.namelist()
        for name in _OTHER_DOCUMENTS.keys() & names:
            raise InputError(
                f"{path.name} is {_OTHER_DOCUMENTS[name]}, which SaFE does not read as a table.",
                EXPORT_AGAIN,
            )
        about = archive.read("xl/workbook.xml") if "xl/workbook.xml" in names else b""
        if any(strict in about for strict in _USUAL_NAMESPACES):
            data = _from_strict(archive)
        book = openpyxl.load_workbook(
            io.BytesIO(data), read_only=True, data_only=True, keep_links=False
        )
    # openpyxl's own `fullCalcOnLoad` is also true where the file does not say so.
    is_uncalculated = bool(_ASKS_TO_CALCULATE.search(about))
    return [
        Sheet(path, sheet, is_uncalculated=is_uncalculated)
        for sheet in book.worksheets
        if sheet.sheet_state == "visible"
    ]


def _from_strict(archive: zipfile.ZipFile) -> bytes:
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as usual:
        for name in archive.namelist():
            part = archive.read(name)
            for old, new in _USUAL_NAMESPACES.items():
                part = part.replace(old, new)
            usual.writestr(name, part)
    return copy.getvalue()
