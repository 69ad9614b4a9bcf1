"""Deals an image set out. Files stay where they are: each site gets a table of their paths."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from safe_tui.data import Table, read_table
from safe_tui.data.images.archives import Archive, is_archive, read_archive, write_array
from safe_tui.data.images.draft import open_with_patients, read_options
from safe_tui.data.images.patients import copied_images, patient_ids, repeats_in, stored_contents
from safe_tui.data.images.sets import ImageSet, archive_set, open_set
from safe_tui.errors import InputError
from safe_tui.findings import Finding
from safe_tui.simulation import dealing
from safe_tui.simulation.by_patient import Rows
from safe_tui.simulation.dealing import Deal
from safe_tui.study.image_schema import ImageOptions


@dataclass(frozen=True)
class _ArchiveDeal(Deal):
    """A row holds the number of an archive, and that of an image in it."""

    archives: Sequence[Archive]

    def write_part(self, stem: Path, rows: Rows) -> Path:
        chosen = [(self.archives[int(archive)], int(image)) for archive, image in rows]
        path, images = stem.with_name(f"{stem.name}.npz"), self.archives[0].images
        path.touch(mode=0o600)
        with zipfile.ZipFile(path, "w") as file:
            with file.open("images.npy", "w", force_zip64=True) as stream:
                parts = (archive.images[at] for archive, at in chosen)
                write_array(stream, parts, (len(rows), *images.shape[1:]), images.dtype)
            for key in ("labels", "groups"):
                if all(getattr(archive, key) is not None for archive in self.archives):
                    with file.open(f"{key}.npy", "w") as stream:
                        np.save(stream, np.array([getattr(each, key)[at] for each, at in chosen]))
        return path


def deal_images(
    files: Sequence[Path],
    keys: dict[str, Any],
    site_column: str | None,
    count: int | None,
    rng: np.random.Generator,
    *,
    with_test: bool = True,
) -> Deal:
    """`keys` are those of the study, as far as the command line gives them."""
    if not any(map(is_archive, files)):
        options, sets, found = read_options(keys.get("data", {})), [], []
        for file in files:
            opened, options, drafted = open_with_patients(file, options, keys.get("model"), "train")
            sets.append(opened)
            found += drafted
        tables = [_path_table(each, options, site_column) for each in sets]
        found += (each.about(table.path.name) for table in tables for each in table.findings)
        header, sites = dealing.share_out(tables, site_column, count, rng, options.patient)
        deal = Deal(header, sites, [])
        if with_test:
            label = (options.label or "label") if options.has_classes else None
            deal = dealing.hold_back(header, sites, rng, options.patient, label)
        return replace(deal, findings=[*found, *deal.findings], patient=options.patient)
    if site_column:
        raise InputError("An .npz file has no column of sites.", "Leave out --site-column.")
    archives = [read_archive(file, "train") for file in files]
    tables = [
        Table(file, ("archive", "image"), _rows(n, archives[n])) for n, file in enumerate(files)
    ]
    header, sites = dealing.share_out(tables, None, count, rng)
    if not with_test:
        deal = Deal(header, sites, [])
    elif len(files) == 1 and archives[0].key != "images":  # a published set has its own test images
        archives.append(read_archive(files[0], "test"))
        deal = Deal(header, sites, _rows(1, archives[1]))
    else:
        deal = dealing.hold_back(header, sites, rng)
    if len({(each.images.shape[1:], each.images.dtype) for each in archives}) > 1:
        raise InputError(
            "The arrays of images differ in size or type, so they make no common test set.",
            "Save them alike, or as files.",
        )
    if any(each.labels is None for each in archives):
        raise InputError("An .npz file has no labels.", "Save 'labels' beside 'images'.")
    found = [
        each.about(file.name)
        for file, archive in zip(files, archives, strict=False)  # a test part is not dealt
        for each in _copies(archive_set(file, archive))
    ]
    return _ArchiveDeal(header, deal.sites, deal.test, archives, findings=found)


def _rows(number: int, archive: Archive) -> Rows:
    return [[str(number), str(image)] for image in range(len(archive.images))]


def _path_table(found: ImageSet, options: ImageOptions, site_column: str | None) -> Table:
    file = found.path
    assert found.files
    columns = {
        options.path or "path": [str(each.absolute()) for each in found.files],
        options.label or "label": list(found.labels),
    }
    if others := [name for name in (site_column, options.subgroup, options.time) if name]:
        if not found.lines:
            raise InputError(f"{file} is a folder, which has no columns.", "Give a table of paths.")
        table = read_table(file, [*others, found.label_column])
        for name in others:
            at = table.column(name)
            columns[name] = [row[at] for row in table.rows]
    findings = [*found.findings, *_copies(found)]
    if options.patient:
        # A set that was opened before the column was drafted has not read it.
        ids = patient_ids(open_set(file, options, found.dimensions))
        columns[options.patient] = list(ids or [""] * len(found.names))
    elif repeats := repeats_in(found):
        findings.append(repeats.doubt("image"))
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    return Table(file.resolve(), tuple(columns), rows, tuple(findings))


def _copies(found: ImageSet) -> list[Finding]:
    """Once dealt, the copies of an image lie at several sites and in the test set."""
    return copied_images(stored_contents(found), found.labels, found.describe)
