"""The targets of an image set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.cells.columns import TextCells
from safe_tui.data.dataset import LeftOut, Lost
from safe_tui.data.images.sets import ImageSet
from safe_tui.data.patients import id_codes
from safe_tui.data.target_findings import target_findings
from safe_tui.data.targets import TargetColumns
from safe_tui.findings import Finding
from safe_tui.study.image_schema import ImageOptions, ImageSchema


@dataclass(frozen=True, eq=False)
class Labelled:
    """The images that have a usable outcome, their targets, and what there is to say of all."""

    rows: NDArray[np.int64]
    targets: NDArray[Any]
    findings: list[Finding]
    left_out: LeftOut


def read_targets(
    found: ImageSet,
    options: ImageOptions,
    classes: Mapping[str, Sequence[str]],
    among: NDArray[np.bool_] | None = None,
    *,
    strict: bool,
) -> Labelled:
    rows = np.arange(len(found.labels)) if among is None else np.flatnonzero(among)
    columns = [found.labels, *filter(None, [found.times])]
    cells = [TextCells([column[row] for row in rows.tolist()]) for column in columns]
    reader = TargetColumns(
        found.path, found.label_column, classes, options, strict=strict, noun="image"
    )
    kept = reader.add(cells, _lines(found, rows))
    findings: list[Finding] = []
    targets = reader.finish(findings, found.separator)
    ids = TextCells([found.patients[row] if found.patients else "" for row in rows[~kept]])
    return Labelled(rows[kept], targets, findings, LeftOut(Lost.of(id_codes(ids))))


def labelled_rows(
    found: ImageSet, schema: ImageSchema, among: NDArray[np.bool_] | None, *, is_test_set: bool
) -> Labelled:
    read = read_targets(found, schema, schema.classes, among, strict=is_test_set)
    lines = _lines(found, read.rows)
    read.findings.extend(target_findings(schema, read.targets, lines, is_test_set=is_test_set))
    return read


def _lines(found: ImageSet, rows: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.take(found.lines or [0] * len(found.labels), rows)
