"""Opens an Excel workbook."""

import io
import re
import warnings
import zipfile
from pathlib import Path

import openpyxl

from safe_tui.data.tables import limits
from safe_tui.data.tables.reading import EXPORT_AGAIN, refusing_damage
from safe_tui.data.tables.sheet import Sheet
from safe_tui.errors import InputError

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
