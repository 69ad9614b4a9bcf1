"""Model files of every kind, without a study's rounds, and the commands in this process."""

import csv
import io
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace

import numpy as np
import pytest

from safe_tui.cli.main import commands
from safe_tui.data import write_table
from safe_tui.errors import SafeError
from safe_tui.findings import Doubt
from safe_tui.homes.model_file import Model
from safe_tui.learning.networks import random_weights
from safe_tui.study.file import build_study, overridden
from tests.regression.cohorts import Cohort, category, number

OUTCOMES = {
    "class": {"classes": ["a", "b", "c"]},
    "number": {"outcome": "number", "label_centre": -900, "label_scale": 250},
    "survival": {"outcome": "survival", "time": "days", "horizons": [30, 90, 365]},
}
FEATURES = [
    number("age", 60, 10) | {"range": [0, 120], "missing": ["999", "-1", "not asked"]},
    number("größe (cm)", 170, 8),
    category("sex", "Female", "Male") | {"missing": ["9"]},
    category("smokes", "no", "yes"),
    category("_0", "1", "2", "NA"),  # the graph would give one of its own values this name
    category("survival", "short", "long", "(rare values)"),
]
_CELLS = [
    ["45", "61.5", "80", "119", "0", "72", "58", "66", "130", "999", "-1", ""],
    ["150", "171.25", "185", "160", "1700", "-3", "177", "168", ""],
    ["Female", "Male", "Male", "Female", "male", "FEMALE", "9", "", "unknown", "other"],
    ["no", "yes", "No", "Y", "1", "0", "FALSE", "N/A"],
    ["1", "2", "1.0", "2.0", "NA", "1", "2", "", "3"],
    ["short", "long", "middling", "(rare values)", "short", "long", ""],
]


def safe(*arguments):
    """Its output, its notices, and its exit code. A `SafeError` is raised."""
    out, notices = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with redirect_stdout(out), redirect_stderr(notices):
        code = commands([*map(str, arguments)], standalone_mode=False)
    out.seek(0)
    return SimpleNamespace(out=out.read(), notices=notices.getvalue(), code=code or 0)


def refused(*arguments):
    with pytest.raises(SafeError) as caught:
        safe(*arguments)
    assert caught.value.exit_code == 2
    return f"{caught.value.cause} {caught.value.remedy}"


def predicted(model, data, *more):
    """The figures that `safe predict` prints. An empty cell is NaN."""
    allowed = ",".join(each.value for each in Doubt)
    printed = safe("predict", model, data, "--allow", allowed, *more).out
    header, *rows = csv.reader(io.StringIO(printed))
    first = 2 if header[-1].startswith("p(") else 1
    return np.array([[float(cell or "nan") for cell in row[first:]] for row in rows])


def table_study(outcome, *settings):
    data = {"label": "y", "features": FEATURES, **OUTCOMES[outcome]}
    return build_study(overridden({"sites": ["a", "b"], "data": data}, None, settings), "test")


def untidy_table(path, rows=200):
    """With blanks, codes, other spellings, and values that are out of range or not listed."""
    rng = np.random.default_rng(0)
    columns = [rng.choice(each, rows).tolist() for each in _CELLS]
    write_table(path, [each["name"] for each in FEATURES], zip(*columns, strict=True))
    return path


def write_network(path, study, start=random_weights):
    """No weight is 0 or 1, so that a graph which left one out would differ."""
    rng, weights = np.random.default_rng(0), dict(start(study))
    for name, each in weights.items():
        if each.dtype.kind == "f" and (each.ndim == 1 or name.startswith("classifier")):
            weights[name] = (each + rng.uniform(-0.3, 0.3, each.shape)).astype(each.dtype)
    path.write_bytes(Model(study, weights, "0" * 64).encode())
    return path


def write_regression(folder, kind, *settings, cohort=None):
    """The model's file, and that of one site's rows."""
    cohort = cohort or Cohort.draw(kind, 0, 600)
    weights, fit = cohort.fit(folder, *settings)
    path = folder / "model.safetensors"
    path.write_bytes(Model(cohort.study(*settings), weights, "0" * 64, fit).encode())
    return path, folder / "north.csv"


def read_rows(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))
