"""An image set in any of its three forms, as a list of images with the labels that it gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from safe_tui.data.images import folders, path_tables
from safe_tui.data.images.archives import Archive, Split, is_archive, read_archive
from safe_tui.data.images.files import is_image, read_picture
from safe_tui.data.images.other_files import beside_slices
from safe_tui.data.images.picture import Picture
from safe_tui.errors import InputError
from safe_tui.findings import Finding
from safe_tui.study.image_schema import ImageOptions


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
        found = _from_table(path, options, subgroup, dimensions, labelled)
    elif labelled:
        raise InputError(
            f"{path.name} is a single image.",
            "Give a folder with a folder for each class, a table of paths and labels, or an .npz.",
        )
    else:
        found = ImageSet(
            path, dimensions or 2, [path.name], lambda _: read_picture(path), [""], files=[path]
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
    inner = [file.relative_to(path) for file in files]
    labels = [folders.label_of(path, file) if labelled else "" for file in files]
    if labelled:
        folders.require_classes(path, labels)
    names = [each.as_posix() for each in inner]
    return ImageSet(
        path,
        dimensions,
        names,
        lambda row: read_picture(files[row]),
        labels,
        files=files,
        findings=findings,
    )


def _from_table(
    path: Path, options: ImageOptions, subgroup: str | None, dimensions: int | None, labelled: bool
) -> ImageSet:
    table = path_tables.read_path_table(path, options, subgroup, labelled=labelled)
    files = table.files
    return ImageSet(
        path,
        dimensions or folders.dimensions_of(None, files),
        table.names,
        lambda row: read_picture(files[row]),
        table.labels,
        table.label_column,
        table.groups,
        files,
        table.lines,
        [*table.findings, *beside_slices(path.absolute().parent, files)],
    )
