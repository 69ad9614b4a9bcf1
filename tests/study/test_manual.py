"""docs/study-file.md against the code."""

import re
import tomllib
from functools import reduce
from pathlib import Path

import pytest

from safe_tui.study.file import known_keys
from safe_tui.study.schema import TableOptions
from tests.imaging import samples as images
from tests.learning.samples import study_of

MANUAL = (Path(__file__).parents[2] / "docs" / "study-file.md").read_text()
BY_MODEL = re.search(r"## Defaults by model\n.*?\n## ", MANUAL, re.DOTALL)[0]


def rows_in(text):
    lines = re.findall(r"^\| `([\w.]+)` \|(.*)\|$", text, re.MULTILINE)
    return {key: [cell.strip() for cell in cells.split("|")] for key, cells in lines}


def value_in(cell):
    return None if cell == "unset" else tomllib.loads(f"value = {cell.strip('`* ')}")["value"]


def value_of(study, key):
    return reduce(dict.get, key.split("."), study.model_dump(mode="json"))


def test_the_manual_has_every_key_and_no_other_with_its_default():
    rows, study = rows_in(MANUAL.replace(BY_MODEL, "")), study_of(2)
    assert rows.keys() == {*known_keys(), *(f"data.{key}" for key in TableOptions.model_fields)}
    for key, (default, _) in rows.items():
        if key != "sites" and not key.startswith("data."):
            assert value_of(study, key) == value_in(default), key


@pytest.mark.parametrize(
    ("column", "kind", "size"),
    [(0, "cnn", (64, 64)), (1, "resnet18", (9, 65)), (2, "mc3-18", (9, 9, 9))],
)
def test_each_model_has_the_defaults_that_the_manual_gives_it(column, kind, size):
    study = images.study_of(size=size)
    assert study.model.kind == kind
    for key, cells in rows_in(BY_MODEL).items():
        if cells[column]:
            assert value_of(study, key) == value_in(cells[column]), key


def test_the_defaults_follow_the_width_and_the_size_of_the_inputs():
    narrow = images.study_of("model.width=8", size=(64, 64, 64))
    assert narrow.model.pretrained is False
    assert (narrow.training.learning_rate, narrow.training.batch_size) == (0.003, 8)
