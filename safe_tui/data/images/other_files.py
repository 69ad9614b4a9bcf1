"""Tells the files of a set that are surely no images from those that may be, and are not read."""

import os
from collections.abc import Sequence
from pathlib import Path

from safe_tui.data.findings import Doubt, Finding
from safe_tui.data.images.files import entries_of, format_of
from safe_tui.data.tables.wording import listing
from safe_tui.extras import require
from safe_tui.text import counted

_NO_IMAGES = {
    *(".txt", ".md", ".log", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".yaml", ".yml", ".toml"),
    *(".ini", ".htm", ".html", ".pdf", ".rtf", ".doc", ".docx", ".xls", ".xlsx", ".ods", ".odt"),
    *(".parquet", ".db", ".py", ".ipynb", ".r", ".m", ".sh", ".bat", ".exe", ".dll", ".lnk"),
    *(".md5", ".sha256", ".bval", ".bvec", ".xmp", ".geojson"),
}
_TEXT_NAMES = {"readme", "license", "licence", "version", "lockfile", "md5sums", "sha256sums"}


def has_pixels(file: Path) -> bool:
    if (form := format_of(file)) != "dicom":
        return bool(form)
    require("imaging", "pydicom")
    from safe_tui.data.images.dicom_headers import has_no_pixels

    return not has_no_pixels(file)


def passed_over(root: Path, files: Sequence[Path], *, labelled: bool = False) -> list[Finding]:
    """Of files that are not read. In a `labelled` folder, those at its top are in no class."""
    harmless: list[str] = []
    unread: list[str] = []
    for file in files:
        is_known = file.suffix.lower() in _NO_IMAGES or file.name.lower() in _TEXT_NAMES
        is_harmless = is_known or format_of(file) == "dicom" or (labelled and file.parent == root)
        name = file.relative_to(root) if file.is_relative_to(root) else file
        (harmless if is_harmless else unread).append(name.as_posix())
    found = []
    if harmless:
        cause = f"{counted(len(harmless), 'file')} passed over as no image: {listing(harmless, 3)}."
        found.append(Finding.notice("other-files", cause))
    if unread:
        found.append(
            Finding.doubt(
                Doubt.UNREAD_FILES,
                f"{counted(len(unread), 'file')} not read, though such files may hold images: "
                f"{listing(unread, 3)}.",
                "Unpack them, convert them to PNG, TIFF, DICOM or NIfTI, or take them out.",
            )
        )
    return found


def beside_slices(root: Path, listed: Sequence[Path]) -> list[Finding]:
    """Of what else lies in the series' folders that a table lists."""
    known = set(listed)
    # Unlike Path.is_dir, this takes a path that is too long for a missing one.
    folders = filter(os.path.isdir, dict.fromkeys(listed))
    others = [
        file
        for folder in folders
        for file in entries_of(folder)
        if file not in known and not (format_of(file) == "dicom" and has_pixels(file))
    ]
    return passed_over(root, others)
