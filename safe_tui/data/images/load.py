"""Reads a whole image set once, so that a bad file is found now and not in round 7."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.dataset import Dataset, Inputs
from safe_tui.data.findings import Finding
from safe_tui.data.images.findings import Survey
from safe_tui.data.images.picture import UnusableError
from safe_tui.data.images.preparing import prepare
from safe_tui.data.images.sets import ImageSet, open_set
from safe_tui.data.images.store import Images
from safe_tui.data.report import Report, class_counts, small_classes
from safe_tui.data.tables.categories import ABSENT, UNKNOWN, Matcher
from safe_tui.data.tables.cells import TextCells
from safe_tui.data.tables.parsing import Groups
from safe_tui.data.tables.wording import listing, quote
from safe_tui.errors import InputError
from safe_tui.study.image_schema import ImageSchema
from safe_tui.text import counted

_MOST_NAMED = 20


def load_unlabelled(path: Path, schema: ImageSchema) -> Inputs:
    found = open_set(path, schema, len(schema.size), split="test", labelled=False)
    survey = Survey(schema)
    images = _gather(found, np.arange(len(found.names)), schema, survey)
    notices = (*found.notices, *survey.notices(), *survey.warnings())
    findings = tuple(Finding.notice("images", each) for each in notices)
    return Inputs(images, found.names, "index" if found.files is None else "file", findings)


def labelled_rows(
    found: ImageSet, classes: Mapping[str, Sequence[str]]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The images that have one of the study's labels, and their classes."""
    matcher = Matcher(classes.values())
    codes = matcher.match(TextCells(found.labels), np.arange(len(found.labels)))
    unknown = listing(f"{quote(name)} ({count:,})" for name, count in matcher.unknown.most_common())
    if not (codes >= 0).any():
        raise InputError(
            f"No image of {found.path.name} has a label of the study: it has {unknown or 'none'}.",
            "Name the folders or write the labels as the study does: "
            f"{listing(quote(label) for group in classes.values() for label in group)}.",
        )
    for code, what in (ABSENT, "no label"), (UNKNOWN, f"a label that is in no class: {unknown}"):
        if count := int((codes == code).sum()):
            found.notices.append(f"{counted(count, 'image')} left out with {what}.")
    return np.flatnonzero(codes >= 0), codes[codes >= 0].astype(np.int64)


def refuse_unusable(found: ImageSet, faults: Mapping[int, UnusableError]) -> None:
    if faults:
        shown = list(faults.items())[:_MOST_NAMED]
        named = [f"{found.describe(row)} {error.cause}" for row, error in shown]
        more = f"; and {len(faults) - len(shown):,} more" if len(faults) > len(shown) else ""
        raise InputError(
            f"{counted(len(faults), 'image')} of {found.path.name} cannot be used: "
            f"{'; '.join(named)}{more}.",
            " ".join(dict.fromkeys(error.remedy for _, error in shown)),
        )


def check_images(path: Path, schema: ImageSchema, *, is_test_set: bool = False) -> Report:
    found = open_set(path, schema, len(schema.size), split="test" if is_test_set else "train")
    rows, labels = labelled_rows(found, schema.classes)
    groups = None
    if is_test_set and schema.subgroup and found.groups:
        gathered = Groups(path, schema.subgroup)
        gathered.add(TextCells([found.groups[row] for row in rows]))
        groups = np.array(gathered.rows)
    survey = Survey(schema)
    images = _gather(found, rows, schema, survey)
    survey.find_copies(images.digests, labels, lambda at: found.describe(rows[at]))
    classes = class_counts(labels, schema.class_names)
    notices = (*found.notices, *survey.notices(), *survey.warnings())
    findings = (*(Finding.notice("images", each) for each in notices), *small_classes(classes))
    data = Dataset(images, labels, groups, findings)
    return Report(data, len(found.names) - len(rows), classes, (survey.overview(),))


def _gather(
    found: ImageSet, rows: NDArray[np.int64], schema: ImageSchema, survey: Survey
) -> Images:
    faults: dict[int, UnusableError] = {}

    def first(at: int) -> NDArray[np.float32]:
        row = int(rows[at])
        try:
            picture = found.read(row)
            image = prepare(picture, schema)
        except UnusableError as error:
            # A new error, since the traceback of this one holds on to the pixels.
            faults[row] = UnusableError(error.cause, error.remedy)
            return np.zeros(schema.shape, np.float32)
        survey.add(found.describe(row), picture, image)
        return image

    images = Images.gather(
        lambda at: prepare(found.read(int(rows[at])), schema), len(rows), schema.shape, first
    )
    refuse_unusable(found, faults)
    return images
