"""A test set as it was read when its study was signed, which no later reader can change."""

import io
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from safe_tui.data.dataset import Dataset, Rows
from safe_tui.data.images.archives import write_array
from safe_tui.data.images.store import Images
from safe_tui.data.targets import measure_of
from safe_tui.errors import InputError
from safe_tui.files import write_atomically
from safe_tui.study.settings import Schema

_MEMBERS = {"inputs.npy", "labels.npy", "groups.npy", "patients.npy"}
_ROW_BYTES = 1024  # for a label, a patient's number and a group's name


def is_frozen(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    try:
        with zipfile.ZipFile(path) as file:
            return "labels.npy" in file.namelist() and set(file.namelist()) <= _MEMBERS
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False


def load_frozen(path: Path, schema: Schema, rows: int, folder: Path | None = None) -> Dataset:
    """The caller compares it with the study's commitment. `folder` takes images' features."""
    floats = np.dtype("<f4" if schema.kind == "image" or schema.clip else "<f8")
    targets = ((rows, 2) if schema.time else (rows,)), "<f8" if measure_of(schema) else "<i8"
    try:
        with np.load(path) as arrays:
            size = sum(member.file_size for member in arrays.zip.infolist())
            if size > rows * (floats.itemsize * schema.width + _ROW_BYTES) + 2**16:
                raise ValueError
            inputs: Rows = _images(path, folder) if schema.kind == "image" else arrays["inputs"]
            labels, groups = arrays["labels"], arrays.get("groups")
            patients = arrays["patients"] if schema.patient else None
        if patients is not None and (patients.shape, patients.dtype.str) != ((rows,), "<i8"):
            raise ValueError
        shape = schema.shape if schema.kind == "image" else (schema.width,)
        kinds = inputs[:1].dtype, "U" if groups is None else groups.dtype.kind
        found = inputs.shape, *kinds, labels.shape, labels.dtype.str
        if found != ((rows, *shape), floats, "U", *targets):
            raise ValueError
    except (ValueError, KeyError, EOFError, TypeError, MemoryError, zipfile.BadZipFile):
        files = f"{path} or its .npy file" if schema.kind == "image" else path
        cause = f"{files} is damaged, or is another study's."
        raise InputError(cause, "Restore it from a backup.") from None
    return Dataset(inputs, labels, groups, patients=patients)


def save_frozen(path: Path, test_set: Dataset) -> None:
    arrays: dict[str, Any] = {"labels": test_set.labels}
    if test_set.groups is not None:
        arrays["groups"] = test_set.groups
    if test_set.patients is not None:
        arrays["patients"] = test_set.patient_of_row
    if isinstance(inputs := test_set.inputs, Images):
        # In a file of their own, which can be read in batches.
        path.with_suffix(".npy").touch(mode=0o600)
        with path.with_suffix(".npy").open("wb") as stream:
            rows = (inputs[at : at + 1] for at in range(len(inputs)))
            write_array(stream, rows, inputs.shape, np.dtype("<f4"))
            stream.flush()
            os.fsync(stream.fileno())
    else:
        arrays["inputs"] = inputs
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    write_atomically(path, file.getvalue())


def _images(path: Path, folder: Path | None) -> Images:
    return Images.of_array(path.with_suffix(".npy"), folder)
