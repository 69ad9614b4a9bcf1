"""The arrays that a model reads, from whatever kind of file, and a site's check of them."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.images.store import Images
from safe_tui.data.unclipped import Unclipped
from safe_tui.findings import FLOOR, Doubt, Finding
from safe_tui.numbering import numbered
from safe_tui.study.schema import value_key
from safe_tui.text import counted

Rows = NDArray[np.float32] | Images
"""Indexing either by a slice or by row numbers gives an array."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled rows. `labels` are the targets of the study's outcome."""

    inputs: Rows
    labels: NDArray[Any]
    groups: NDArray[np.str_] | None = None
    findings: tuple[Finding, ...] = ()
    patients: NDArray[np.int64] | None = None
    """Equal for the rows of one patient. Without it, each row is a patient.

    A reader gives hashes of the ids, so only `patient_of_row` may be stored or sent.
    """
    is_test: NDArray[np.bool_] | None = None
    """What `data.split` says of each row."""
    unclipped: Unclipped | None = None
    """For Table 1. `digest` leaves it out."""

    @cached_property
    def patient_of_row(self) -> NDArray[np.int64]:
        """Numbered from 0, in the order of the patients' first rows."""
        if self.patients is None:
            return np.arange(len(self.labels))
        return numbered(self.patients)

    @property
    def patient_count(self) -> int:
        return int(self.patient_of_row.max(initial=-1)) + 1

    def one_row_each(self) -> NDArray[np.int64]:
        """The first row of each patient."""
        return np.unique(self.patient_of_row, return_index=True)[1]

    def one_label_each(self) -> NDArray[np.int64]:
        """Each label, once for every patient who has it."""
        if self.patients is None:
            return self.labels
        return np.unique(np.column_stack([self.patient_of_row, self.labels]), axis=0)[:, 1]

    def rows_of(self, patients: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.flatnonzero(np.isin(self.patient_of_row, patients))

    def take(self, rows: NDArray[np.int64]) -> "Dataset":
        groups = None if self.groups is None else self.groups[rows]
        inputs = self.inputs.take(rows) if isinstance(self.inputs, Images) else self.inputs[rows]
        patients = None if self.patients is None else self.patients[rows]
        is_test = None if self.is_test is None else self.is_test[rows]
        far = self.unclipped and self.unclipped.take(rows)
        return Dataset(inputs, self.labels[rows], groups, self.findings, patients, is_test, far)

    def contents(self) -> list[bytes]:
        """The SHA-256 of each row's inputs."""
        if isinstance(self.inputs, Images):
            return [digest.tobytes() for digest in self.inputs.digests]
        return [hashlib.sha256(row.tobytes()).digest() for row in self.inputs]

    def digest(self, salt: bytes) -> str:
        """A commitment to the rows, labels, groups and patients, however their file was saved."""
        inputs = self.inputs
        content = inputs.digests if isinstance(inputs, Images) else inputs.astype("<f4", copy=False)
        parts: list[bytes | memoryview] = [
            b"safe dataset v1",
            salt,
            np.array(self.inputs.shape, dtype="<u8").data,
            np.ascontiguousarray(content).data,
            np.ascontiguousarray(self.labels, dtype="<i8").data,
        ]
        if self.groups is not None:
            names, codes = np.unique(self.groups, return_inverse=True)
            keys = [value_key(str(name)).encode() + b"\n" for name in names]
            parts.append(b"".join(keys[code] for code in codes))
        if self.patients is not None:
            parts += b"patients", np.ascontiguousarray(self.patient_of_row, dtype="<i8").data
        digest = hashlib.sha256()
        for part in parts:
            digest.update(memoryview(part).nbytes.to_bytes(8, "little"))
            digest.update(part)
        return digest.hexdigest()


@dataclass(frozen=True, eq=False)
class Inputs:
    """Rows to predict, each with what the operator knows it by."""

    inputs: Rows
    places: Sequence[int] | Sequence[str]
    place_kind: str
    """What `places` holds: "line", "file" or "index"."""
    findings: tuple[Finding, ...] = ()
    revised: int = 0
    """How many images release 0.1.0 turned or scaled otherwise."""

    def findings_for_older_model(self) -> list[Finding]:
        """For a model that was trained on what release 0.1.0 read."""
        cause = (
            f"{self.revised:,} of {len(self.places):,} images are now turned or scaled otherwise "
            "than when this model was trained, so its answers may be wrong."
        )
        remedy = "Train the model again, or predict with release 0.1.0."
        return [Finding.doubt(Doubt.OLDER_MODEL, cause, remedy)] if self.revised else []


@dataclass(frozen=True)
class CheckedData:
    """It quotes cells and file names, and counts patients: it is for the site's screen alone."""

    data: Dataset
    left_out: int
    classes: dict[str, int]
    details: tuple[str, ...]  # lines that only this kind of data has

    @property
    def rows(self) -> int:
        return len(self.data.labels)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.data.findings

    def summary(self) -> list[str]:
        counts = [f"{name} {count:,}" for name, count in self.classes.items()]
        if len(self.classes) == 2:
            (negative, negatives), (positive, positives) = self.classes.items()
            counts = [
                f"{counted(negatives, 'negative')} ({negative})",
                f"{counted(positives, 'positive')} ({positive})",
            ]
        most = np.bincount(self.data.patient_of_row).max()
        patients = f"Patients: {self.data.patient_count:,}, with up to {counted(most, 'row')} each"
        return [
            f"Rows: {self.rows:,} usable, {self.left_out:,} left out",
            *([] if self.data.patients is None else [patients]),
            *self._sides(),
            f"Classes: {', '.join(counts)}",
            *self.details,
        ]

    def _sides(self) -> list[str]:
        if self.data.is_test is None:
            return []
        tests = int(self.data.is_test.sum())
        return [
            f"Split: {counted(self.rows - tests, 'training row')}, {counted(tests, 'test row')}"
        ]


def with_small_classes(
    data: Dataset, count: Callable[[NDArray[np.int64]], Mapping[str, int]]
) -> Dataset:
    """`count` gives the size of each class among some labels."""
    classes, unit = count(data.one_label_each()), "rows" if data.patients is None else "patients"
    small = [f"{name} ({count})" for name, count in classes.items() if count < FLOOR]
    cause = f"Classes with fewer than {FLOOR} {unit}: {', '.join(small)}."
    found = (*data.findings, Finding.notice("small-classes", cause))
    return replace(data, findings=found) if small else data
