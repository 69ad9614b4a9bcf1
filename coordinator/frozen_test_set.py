"""The test set as it was parsed at the freeze, kept in the study's folder."""

import io
import os
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from coordinator.home import StudyFiles
from safe_tui.data import Dataset, Images
from safe_tui.data.images.archives import write_array
from safe_tui.errors import InputError
from safe_tui.federation.history import statements as said
from safe_tui.files import write_atomically


def load_test_set(files: StudyFiles, frozen: said.Frozen) -> Dataset:
    """The test set as it was parsed at the freeze, whatever has become of its file since."""
    damaged = InputError(f"{files.test_set} is damaged.", "Restore it from a backup.")
    if frozen.study.data.kind == "image":
        damaged = InputError(f"{files.test_set} or its .npy file is damaged.", damaged.remedy)
    try:
        with np.load(files.test_set) as arrays:
            inputs = (
                _stored_images(files) if frozen.study.data.kind == "image" else arrays["inputs"]
            )
            test_set = Dataset(inputs, arrays["labels"], arrays.get("groups"), ())
    except (ValueError, KeyError, EOFError, BadZipFile):
        raise damaged from None
    if test_set.digest(files.salt.read_bytes()) != frozen.test_commitment:
        raise damaged
    return test_set


def save_test_set(files: StudyFiles, test_set: Dataset) -> None:
    arrays: dict[str, Any] = {"labels": test_set.labels}
    if test_set.groups is not None:
        arrays["groups"] = test_set.groups
    if isinstance(inputs := test_set.inputs, Images):
        # In a file of their own, which can be read in batches.
        _images_file(files).touch(mode=0o600)
        with _images_file(files).open("wb") as stream:
            rows = (inputs[at : at + 1] for at in range(len(inputs)))
            write_array(stream, rows, inputs.shape, np.dtype("<f4"))
            stream.flush()
            os.fsync(stream.fileno())
    else:
        arrays["inputs"] = inputs
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    write_atomically(files.test_set, file.getvalue())


def _stored_images(files: StudyFiles) -> Images:
    stored = np.load(_images_file(files), mmap_mode="r")
    return Images.gather(stored.__getitem__, len(stored), stored.shape[1:])


def _images_file(files: StudyFiles) -> Path:
    return files.test_set.with_suffix(".npy")
