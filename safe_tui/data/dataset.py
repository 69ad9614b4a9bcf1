"""The arrays that a model reads, from whatever kind of file, and a site's check of them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.images.store import Images
from safe_tui.data.unclipped import Unclipped
from safe_tui.findings import Doubt, Finding
from safe_tui.numbering import numbered
from safe_tui.outcomes import outcome_of
from safe_tui.study.schema import value_key
from safe_tui.study.settings import Schema

Rows = NDArray[np.float32] | Images
"""Indexing either by a slice or by row numbers gives an array. Unclipped inputs are float64."""


class Lost(NamedTuple):
    """Rows that were left out, and the patients whose they are."""

    rows: int = 0
    patients: int = 0

    @classmethod
    def of(cls, ids: NDArray[np.int64]) -> Self:
        """A row with a negative id is a patient of its own."""
        return cls(ids.size, np.unique(ids[ids >= 0]).size + int(np.count_nonzero(ids < 0)))


class LeftOut(NamedTuple):
    no_label: Lost = Lost()
    """With no usable outcome: no label of the study's, or no follow-up time."""
    incomplete: Lost = Lost()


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
    left_out: LeftOut = field(default_factory=LeftOut)
    """Of the whole file, whichever of its rows these are. Also for Table 1 alone."""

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

    def one_label_each(self, strata: NDArray[np.int64] | None = None) -> NDArray[Any]:
        """Each class, once for every patient who has it. Other targets go by their `strata`."""
        if self.patients is None:
            return self.labels
        kinds = self.labels if strata is None else strata
        pairs = np.column_stack([self.patient_of_row, kinds])
        return self.labels[np.unique(pairs, axis=0, return_index=True)[1]]

    def beyond_digest(self) -> bytes:
        """A digest of what Table 1 reads, and `digest` leaves out."""
        far = self.unclipped.digest() if self.unclipped else b""
        return far + np.array(self.left_out, "<i8").tobytes()

    def rows_of(self, patients: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.flatnonzero(np.isin(self.patient_of_row, patients))

    def take(self, rows: NDArray[np.int64]) -> "Dataset":
        groups = None if self.groups is None else self.groups[rows]
        inputs = self.inputs.take(rows) if isinstance(self.inputs, Images) else self.inputs[rows]
        patients = None if self.patients is None else self.patients[rows]
        is_test = None if self.is_test is None else self.is_test[rows]
        far = self.unclipped and self.unclipped.take(rows)
        labels, found = self.labels[rows], self.findings
        return Dataset(inputs, labels, groups, found, patients, is_test, far, self.left_out)

    def contents(self) -> list[bytes]:
        """The SHA-256 of each row's inputs."""
        if isinstance(self.inputs, Images):
            return [digest.tobytes() for digest in self.inputs.digests]
        return [hashlib.sha256(row.tobytes()).digest() for row in self.inputs]

    def digest(self, salt: bytes) -> str:
        """A commitment to the rows, labels, groups and patients, however their file was saved."""
        inputs = self.inputs
        content = inputs.digests if isinstance(inputs, Images) else inputs
        if not isinstance(inputs, Images):
            content = inputs.astype("<f8" if inputs.dtype == np.float64 else "<f4", copy=False)
        are_classes = self.labels.dtype.kind != "f"
        parts: list[bytes | memoryview] = [
            b"safe dataset v1" if are_classes else b"safe dataset v1, float targets",
            salt,
            np.array(self.inputs.shape, dtype="<u8").data,
            np.ascontiguousarray(content).data,
            np.ascontiguousarray(self.labels, dtype="<i8" if are_classes else "<f8").data,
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
    incomplete: NDArray[np.bool_] | None = None
    """In a study of complete cases, the rows that must get no prediction."""

    def findings_for_older_model(self) -> list[Finding]:
        """For a model that was trained on what release 0.1.0 read."""
        cause = (
            f"{self.revised:,} of {len(self.places):,} images are now turned or scaled otherwise "
            "than when this model was trained, so its answers may be wrong."
        )
        remedy = "Train the model again, or predict with release 0.1.0."
        return [Finding.doubt(Doubt.OLDER_MODEL, cause, remedy)] if self.revised else []


def patient_counts(schema: Schema, data: Dataset) -> dict[str, int]:
    """The patients in each class, or without and with the event. A number has none."""
    outcome = outcome_of(schema)
    return outcome.counts(data.one_label_each(outcome.strata(data.labels)))
