"""An image set as a folder for each class, with any folders inside those."""

import os
from collections.abc import Sequence
from pathlib import Path

from safe_tui.cells.wording import listing
from safe_tui.data.images.archives import MAX_IMAGES
from safe_tui.data.images.files import format_of, is_stray, read_picture, slices_in
from safe_tui.data.images.other_files import has_pixels, holds_masks, masks_among, passed_over
from safe_tui.data.images.picture import UnusableError
from safe_tui.errors import InputError
from safe_tui.extras import require
from safe_tui.findings import Finding
from safe_tui.text import counted

_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}
_PROBES = 5


def image_files(root: Path, findings: list[Finding], *, labelled: bool) -> list[Path]:
    """In the order of their names, so that it does not depend on the file system."""

    def refuse(error: OSError) -> None:
        raise InputError(
            f"Cannot list {error.filename}: {error.strerror}.", "Change its permissions."
        )

    files: list[Path] = []
    seen: set[Path] = set()
    for place, inner, names in os.walk(root, onerror=refuse, followlinks=True):
        if (real := Path(place).resolve()) in seen:
            raise InputError(f"{place} links to a folder that is read already.", "Remove the link.")
        seen.add(real)
        inner[:] = sorted(name for name in inner if not is_stray(name))
        files += (Path(place, name) for name in sorted(names) if not is_stray(name))
        if len(files) > MAX_IMAGES:
            raise InputError(f"{root} has over {MAX_IMAGES:,} files, the limit.", "Use fewer.")
    images = [file for file in files if has_pixels(file)]
    masks = masks_among([image.relative_to(root) for image in images])
    if masks and not holds_masks([root / mask for mask in sorted(masks)]):
        masks = set()
    others = sorted(set(files).difference(images))
    findings += passed_over(root, others, labelled=labelled)
    if not images:
        raise InputError(
            " ".join([f"{root} holds no image.", *(each.cause for each in findings)]),
            "Give PNG, JPEG, TIFF, DICOM or NIfTI files, in a folder for each class.",
        )
    if masks:
        named = listing((mask.as_posix() for mask in sorted(masks)), 3)
        cause = f"{counted(len(masks), 'mask')} of other images left out: {named}."
        findings.append(Finding.notice("masks", cause))
    return [image for image in images if image.relative_to(root) not in masks]


def with_series(files: Sequence[Path]) -> list[Path]:
    """The volumes among files: a folder stands for the DICOM slices in it."""
    return list(dict.fromkeys(file.parent if _is_slice(file) else file for file in files))


def _is_slice(file: Path) -> bool:
    if format_of(file) != "dicom":
        return False
    require("imaging", "pydicom", "nibabel")
    from safe_tui.data.images.dicom_headers import has_frames

    return not has_frames(file)


def label_of(root: Path, image: Path) -> str:
    parts = image.relative_to(root).parts
    return parts[0] if len(parts) > 1 or (parts and image.is_dir()) else ""


def require_classes(root: Path, labels: Sequence[str]) -> None:
    found = sorted(set(labels) - {""})
    if not found:
        raise InputError(
            f"The images of {root} are in no folder that could name their class.",
            "Put them in a folder for each class, or give a table of paths and labels.",
        )
    if {name.lower() for name in found} <= _SPLITS:
        raise InputError(
            f"The folders of {root} are {listing(found)}, which are no classes.",
            "Name the one of them that holds a folder for each class.",
        )


def dimensions_of(root: Path | None, files: Sequence[Path]) -> int:
    """Whether a set is of flat images or of volumes, by the first few that can be read."""
    for file in files[:: max(1, len(files) // _PROBES)][:_PROBES]:
        # Slices right inside a class's folder are each a patient's. Deeper, they may be a series.
        is_deep = root and len(file.relative_to(root).parts) > 2
        for probe in [file.parent, file] if is_deep and file in slices_in(file.parent) else [file]:
            try:
                return max(2, sum(side > 1 for side in read_picture(probe).size))
            except UnusableError:
                continue
    return 2
