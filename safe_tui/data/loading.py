"""Reads a table or an image set, whichever the study is about. Each raises InputError."""

from pathlib import Path

from safe_tui.data.dataset import CheckedData, Dataset, Inputs
from safe_tui.data.images.archives import is_archive
from safe_tui.data.images.load import check_images, load_unlabelled
from safe_tui.data.tables.load import check_table, load_table_inputs
from safe_tui.errors import InputError
from safe_tui.study.settings import Schema


def check_data(path: Path, schema: Schema, *, is_test_set: bool = False) -> CheckedData:
    """The rows that have one of the study's labels, and what there is to say of them.

    The test set must also have the `subgroup` and `ignore` columns.
    """
    if schema.kind == "image":
        return check_images(path, schema, is_test_set=is_test_set)
    return check_table(_a_table(path), schema, is_test_set=is_test_set)


def load_dataset(path: Path, schema: Schema, *, is_test_set: bool = False) -> Dataset:
    return check_data(path, schema, is_test_set=is_test_set).data


def load_inputs(path: Path, schema: Schema) -> Inputs:
    """Every row, with or without a label."""
    if schema.kind == "image":
        return load_unlabelled(path, schema)
    return load_table_inputs(_a_table(path), schema)


def _a_table(path: Path) -> Path:
    if path.suffix == ".npz" and is_archive(path):
        raise InputError(f"{path.name} holds arrays, and the study reads a table.", "Give a table.")
    return path
