"""An image set as a table of paths and labels, in any form in which a table is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from safe_tui.cells.wording import listing, quote
from safe_tui.data.images.archives import MAX_IMAGES
from safe_tui.data.images.files import format_by_name, is_image, slices_in
from safe_tui.data.tables import limits
from safe_tui.data.tables.draft import LABEL_NAMES
from safe_tui.data.tables.source import Source
from safe_tui.errors import InputError
from safe_tui.findings import Finding
from safe_tui.study.image_schema import ImageOptions
from safe_tui.study.schema import name_key

_PATH_NAMES = ("path", "file", "filename", "file name", "filepath", "image", "image path")
_FIRST_ROWS = 20


@dataclass(frozen=True)
class PathTable:
    names: list[str]
    files: list[Path]
    lines: list[int]
    labels: list[str]
    label_column: str
    groups: list[str] | None
    findings: list[Finding]


def located(table: Path, cell: str) -> Path:
    """A relative path starts at the table's folder. It may have been written on Windows."""
    return table.absolute().parent / cell.strip().replace("\\", "/")


def lists_images(path: Path, expected: Sequence[str]) -> bool:
    """Whether a table is one of paths, and not one of patients that mentions their scans."""
    source = Source(path, expected)
    return bool(_path_columns(path, expected, must_exist=len(source.header) > 2))


def path_column(path: Path, header: Sequence[str], expected: Sequence[str]) -> int:
    found = _path_columns(path, expected, must_exist=False)
    usual = [at for at, name in enumerate(header) if name_key(name) in _PATH_NAMES]
    chosen = [at for at in found if at in usual] or found or usual
    if len(chosen) != 1:
        problem = f"several: {listing(quote(header[at]) for at in chosen)}" if chosen else "none"
        raise InputError(
            f"{path.name} should have one column of image paths, and has {problem}.",
            "Name that column 'path', under a header row. The study's data.path can also name it.",
        )
    return chosen[0]


def read_path_table(
    path: Path, options: ImageOptions, subgroup: str | None, *, labelled: bool
) -> PathTable:
    expected = [*filter(None, (options.label, options.path, subgroup)), *_PATH_NAMES]
    source = Source(path, expected)
    header = source.header
    if any(map(format_by_name, header)):
        raise InputError(f"{path.name} has no header.", "Add a first row, such as: path,label")
    at = source.columns([options.path])[0] if options.path else path_column(path, header, expected)
    label_at = _label_column(source, options.label, at) if labelled else None
    group_at = source.columns([subgroup])[0] if subgroup else None
    label = "label" if label_at is None else header[label_at]
    # The source adds to its findings while its rows are read.
    table = PathTable([], [], [], [], label, [] if subgroup else None, source.findings)
    for line, cells in source.rows():
        limits.enforce(path, len(table.lines) + 1, MAX_IMAGES, "images")
        if not cells[at].strip():
            raise InputError(
                f"{path.name}, line {line} has no path.", "Give one, or delete the row."
            )
        table.names.append(cells[at].strip())
        table.files.append(located(path, cells[at]))
        table.lines.append(line)
        table.labels.append("" if label_at is None else cells[label_at])
        if table.groups is not None and group_at is not None:
            table.groups.append(cells[group_at])
    return table


def _path_columns(path: Path, expected: Sequence[str], *, must_exist: bool) -> list[int]:
    def is_path(cell: str) -> bool:
        if not (cell := cell.strip()) or len(cell) > 4096:
            return False
        try:
            if (file := located(path, cell)).is_dir():
                return bool(slices_in(file))
            return is_image(file) and (file.exists() or not must_exist)
        except OSError:  # a text too long for a name
            return False

    rows = [cells for _, cells in islice(Source(path, expected).rows(), _FIRST_ROWS)]
    # Labels may be the names of folders too, but they repeat.
    return [
        at
        for at, column in enumerate(zip(*rows, strict=True))
        if 2 * sum(map(is_path, set(column))) > len(column)
    ]


def _label_column(source: Source, name: str | None, path_at: int) -> int:
    """A study that was drafted from folders has given the label no name of its own."""
    others = {name_key(each): at for at, each in enumerate(source.header) if each and at != path_at}
    name = name or "label"
    if name_key(name) in others or name != "label":
        return source.columns([name])[0]
    usual = [others[key] for key in LABEL_NAMES if key in others] or list(others.values())
    if len(usual) != 1:
        raise InputError(
            f"{source.path.name} does not say which column holds the label.",
            "Name that column 'label'. When drafting, --label can also name it.",
        )
    source.findings.append(
        Finding.notice("label", f"{source.header[usual[0]]} is taken for the label.")
    )
    return usual[0]
