"""Reads a whole image set once, so that a bad file is found now and not in round 7."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from safe_tui.cells.columns import TextCells
from safe_tui.data.checked import CheckedData
from safe_tui.data.dataset import Dataset, Inputs
from safe_tui.data.images.archives import Split
from safe_tui.data.images.findings import Look, Survey
from safe_tui.data.images.labels import labelled_rows
from safe_tui.data.images.patients import copied_images, patient_ids, read_patients, repeats_in
from safe_tui.data.images.picture import UnusableError
from safe_tui.data.images.preparing import prepare
from safe_tui.data.images.sets import ImageSet, open_set
from safe_tui.data.images.store import Images
from safe_tui.data.mapping.entries import NO_MAPPING, SiteMapping
from safe_tui.data.split import SplitColumn, no_split_error
from safe_tui.data.tables.parsing import Groups
from safe_tui.errors import InputError
from safe_tui.findings import Finding
from safe_tui.study.image_schema import ImageSchema
from safe_tui.text import counted

_MOST_NAMED = 20


def load_unlabelled(path: Path, schema: ImageSchema, mapping: SiteMapping) -> Inputs:
    found = open_set(path, schema, len(schema.size), split="test", labelled=False, mapping=mapping)
    survey = Survey(schema, "predict")
    images = _gather(found, np.arange(len(found.names)), schema, survey)
    findings = (*found.findings, *survey.findings())
    kind = "index" if found.files is None else "file"
    return Inputs(images, found.names, kind, findings, survey.revised)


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


def check_images(
    path: Path,
    schema: ImageSchema,
    mapping: SiteMapping = NO_MAPPING,
    *,
    is_test_set: bool = False,
    store: Path | None = None,
) -> CheckedData:
    split: Split = "test" if is_test_set else "train"
    found = open_set(path, schema, len(schema.size), split=split, mapping=mapping)
    findings = [*found.findings]
    marked = _test_rows(found, schema, findings, is_test_set=is_test_set)
    read = labelled_rows(found, schema, marked if is_test_set else None, is_test_set=is_test_set)
    rows, labels, groups = read.rows, read.targets, None
    if is_test_set and schema.subgroup and found.groups:
        gathered = Groups(path, schema.subgroup)
        gathered.add(TextCells([found.groups[row] for row in rows]))
        groups = np.array(gathered.rows)
    survey = Survey(schema, split)
    images = _gather(found, rows, schema, survey, store)
    contents = [digest.tobytes() for digest in images.digests]
    copies = copied_images(contents, labels.tolist(), lambda at: found.describe(rows[at]))
    findings += [*read.findings, *survey.findings(), *copies]
    patients = read_patients(found, rows, schema.patient, findings) if schema.patient else None
    if not schema.patient and (repeats := repeats_in(found)):
        findings.append(repeats.doubt("image"))
    is_test = None if marked is None or is_test_set else marked[rows]
    data = Dataset(
        images, labels, groups, tuple(findings), patients, is_test, left_out=read.left_out
    )
    return CheckedData.of(schema, data, len(found.names) - len(rows), survey.overview())


def _test_rows(
    found: ImageSet, schema: ImageSchema, findings: list[Finding], *, is_test_set: bool
) -> NDArray[np.bool_] | None:
    if not (name := schema.split) or (is_test_set and found.sides is None):
        return None
    if found.sides is None or found.lines is None:
        raise no_split_error(found.path, name, is_table=bool(found.lines))
    column, ids = SplitColumn(found.path, name, "image"), None
    if schema.patient and (cells := patient_ids(found)):
        ids = TextCells(cells)
    is_test = column.add(TextCells(found.sides), found.lines, ids)
    column.finish(findings, is_test_set=is_test_set)
    return is_test


def _gather(
    found: ImageSet,
    rows: NDArray[np.int64],
    schema: ImageSchema,
    survey: Survey,
    store: Path | None = None,
) -> Images:
    faults: dict[int, UnusableError] = {}

    def read(at: int) -> tuple[NDArray[np.float32], Look | UnusableError]:
        try:
            picture = found.read(int(rows[at]))
            return (image := prepare(picture, schema)), survey.look(picture, image)
        except UnusableError as error:
            # A new error, since the traceback of this one holds on to the pixels.
            return np.zeros(schema.shape, np.float32), UnusableError(error.cause, error.remedy)

    def note(at: int, look: Look | UnusableError) -> None:
        if isinstance(look, Look):
            survey.add(found.describe(int(rows[at])), look)
        else:
            faults[int(rows[at])] = look

    def again(at: int) -> NDArray[np.float32]:
        return prepare(found.read(int(rows[at])), schema)

    images = Images.gather(read, again, len(rows), schema.shape, note, store)
    refuse_unusable(found, faults)
    return images
