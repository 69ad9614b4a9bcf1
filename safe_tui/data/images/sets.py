"""An image set in any of its three forms, as a list of images with the labels that it gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from safe_tui.data.images import folders
from safe_tui.data.images.archives import MAX_IMAGES, Archive, Split, is_archive, read_archive
from safe_tui.data.images.files import format_by_name, is_image, read_picture, slices_in
from safe_tui.data.images.picture import Picture
from safe_tui.data.mapping.entries import NO_MAPPING, SiteMapping
from safe_tui.data.tables import limits
from safe_tui.data.tables.draft import LABEL_NAMES
from safe_tui.data.tables.source import TableSource
from safe_tui.errors import InputError
from safe_tui.findings import Finding, listing, quote
from safe_tui.study.image_schema import ImageOptions
from safe_tui.study.schema import name_key

_PATH_NAMES = ("path", "file", "filename", "file name", "filepath", "image", "image path")
_FIRST_ROWS = 20


@dataclass(frozen=True)
class ImageSet:
    path: Path
    dimensions: int
    names: Sequence[str]
    """What the operator knows each image by: a path as it was given, or an index."""
    read: Callable[[int], Picture]
    labels: Sequence[str]
    """As they are written. Empty for an image that has none."""
    label_column: str = "label"
    groups: Sequence[str] | None = None
    files: Sequence[Path] | None = None
    """None for an archive."""
    lines: Sequence[int] | None = None
    """Only for a table of paths."""
    findings: Sequence[Finding] = ()
    """Of the folder, table or archive, before any image is decoded."""
    patients: Sequence[str] | None = None
    """The cells of the study's `patient`, where a table of paths has that column."""
    sides: Sequence[str] | None = None
    """Those of its `split`, likewise."""
    times: Sequence[str] | None = None
    """Those of its `time`."""
    separator: str | None = ","
    """That of a table, which hints at its decimal mark. An archive's numbers have points."""

    def describe(self, row: int) -> str:
        if self.files is None:
            return f"image {row}"
        return self.names[row] + (f" (line {self.lines[row]})" if self.lines else "")


def open_set(
    path: Path,
    options: ImageOptions,
    dimensions: int | None,
    *,
    split: Split = "train",
    labelled: bool = True,
    mapping: SiteMapping = NO_MAPPING,
) -> ImageSet:
    """No image is decoded yet, unless `dimensions` is None and has to be found out.

    The test set, whose `split` is "test", must have the study's subgroups.
    """
    subgroup = options.subgroup if labelled and split == "test" else None
    if not path.exists():
        raise InputError(f"{path} does not exist.", "Check the path.")
    if is_archive(path):
        found = _from_archive(path, dimensions, split, labelled)
    elif path.is_dir():
        found = _from_folder(path, dimensions, labelled)
    elif not is_image(path):
        found = _from_table(path, options, subgroup, dimensions, labelled, mapping)
    elif labelled:
        raise InputError(
            f"{path.name} is a single image.",
            "Give a folder with a folder for each class, a table of paths and labels, or an .npz.",
        )
    else:
        found = ImageSet(
            path, dimensions or 2, [path.name], lambda _: read_picture(path), [""], files=[path]
        )
    if recoder := mapping.recoder(path, options.label or "label"):
        found = replace(found, labels=list(map(recoder, found.labels)))
    if labelled and options.time and found.times is None:
        raise InputError(
            f"The study needs a follow-up time for each image, which {path.name} cannot hold.",
            f"Give a table of paths, with the event and a column {quote(options.time)}.",
        )
    if subgroup and found.groups is None:
        raise InputError(
            f"The study has subgroups, and {path.name} names none.",
            f"Give a table of paths with a column '{subgroup}', or an .npz with 'groups'.",
        )
    return found


def _from_archive(path: Path, dimensions: int | None, split: Split, labelled: bool) -> ImageSet:
    archive = read_archive(path, split)
    if labelled and archive.labels is None:
        raise InputError(f"{path.name} has no labels.", "Save 'labels' beside 'images'.")
    return archive_set(path, archive, dimensions)


def archive_set(path: Path, archive: Archive, dimensions: int | None = None) -> ImageSet:
    count, known = len(archive.images), dimensions or archive.dimensions()
    part = Finding.notice("archive-part", f"Of {path.name}, only {archive.key} is read.")
    return ImageSet(
        path,
        known,
        [str(row) for row in range(count)],
        lambda row: archive.picture(row, known),
        [""] * count if archive.labels is None else archive.labels.tolist(),
        groups=None if archive.groups is None else archive.groups.tolist(),
        findings=[] if archive.key == "images" else [part],
    )


def _from_folder(path: Path, dimensions: int | None, labelled: bool) -> ImageSet:
    findings: list[Finding] = []
    files = folders.image_files(path, findings, labelled=labelled)
    dimensions = dimensions or folders.dimensions_of(path, files)
    if dimensions == 3:
        files = folders.with_series(files)
    labels = [folders.label_of(path, file) if labelled else "" for file in files]
    if labelled:
        folders.require_classes(path, labels)
    names = [file.relative_to(path).as_posix() for file in files]
    return ImageSet(
        path,
        dimensions,
        names,
        lambda row: read_picture(files[row]),
        labels,
        files=files,
        findings=findings,
    )


def located(table: Path, cell: str) -> Path:
    """A relative path starts at the table's folder. It may have been written on Windows."""
    return table.absolute().parent / cell.strip().replace("\\", "/")


def lists_images(path: Path, expected: Sequence[str]) -> bool:
    """Whether a table is one of paths, and not one of patients that mentions their scans."""
    source = TableSource(path, expected)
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


def _from_table(
    path: Path,
    options: ImageOptions,
    subgroup: str | None,
    dimensions: int | None,
    labelled: bool,
    mapping: SiteMapping,
) -> ImageSet:
    others = (
        (options.label, options.time, subgroup, options.patient, options.split) if labelled else ()
    )
    expected = [*filter(None, (options.path, *others)), *_PATH_NAMES]
    # `open_set` recodes the labels, whatever their column is called.
    codes = {name: own for name, own in mapping.codes.items() if name != options.label}
    source = TableSource(path, expected, replace(mapping, codes=codes))
    header = source.header
    if any(map(format_by_name, header)):
        raise InputError(f"{path.name} has no header.", "Add a first row, such as: path,label")
    if named := options.path or ("path" if "path" in mapping.columns.values() else None):
        at = source.columns([named])[0]
    else:
        at = path_column(path, header, mapping.own_names(expected))
    patient_at = source.find(options.patient) if labelled else None
    split_at = source.find(options.split) if labelled else None
    time_at = source.columns([options.time])[0] if labelled and options.time else None
    taken = at, patient_at, split_at, time_at
    label_at = _label_column(source, options.label, taken) if labelled else None
    group_at = source.columns([subgroup])[0] if subgroup else None
    names: list[str] = []
    lines, labels, groups, patients, sides, times = [], [], [], [], [], []
    for line, cells in source.rows():
        limits.enforce(path, len(names) + 1, MAX_IMAGES, "images")
        if not cells[at].strip():
            raise InputError(
                f"{path.name}, line {line} has no path.", "Give one, or delete the row."
            )
        names.append(cells[at].strip())
        lines.append(line)
        labels.append("" if label_at is None else cells[label_at])
        groups.append("" if group_at is None else cells[group_at])
        patients.append("" if patient_at is None else cells[patient_at])
        sides.append("" if split_at is None else cells[split_at])
        times.append("" if time_at is None else cells[time_at])
    files = [located(path, name) for name in names]
    return ImageSet(
        path,
        dimensions or folders.dimensions_of(None, files),
        names,
        lambda row: read_picture(files[row]),
        labels,
        "label" if label_at is None else source.own_header[label_at],
        groups if subgroup else None,
        files,
        lines,
        [*source.findings, *folders.beside_slices(path.absolute().parent, files)],
        None if patient_at is None else patients,
        None if split_at is None else sides,
        None if time_at is None else times,
        source.separator,
    )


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

    rows = [cells for _, cells in islice(TableSource(path, expected).rows(), _FIRST_ROWS)]
    # Labels may be the names of folders too, but they repeat.
    return [
        at
        for at, column in enumerate(zip(*rows, strict=True))
        if 2 * sum(map(is_path, set(column))) > len(column)
    ]


def _label_column(source: TableSource, name: str | None, taken: Sequence[int | None]) -> int:
    """A study that was drafted from folders has given the label no name of its own."""
    others = {
        name_key(each): at for at, each in enumerate(source.header) if each and at not in taken
    }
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
