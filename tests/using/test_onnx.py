"""onnxruntime, given raw columns or pixels, against what `safe predict` prints."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from safe_tui.learning.networks import first_weights
from safe_tui.study.file import build_draft, overridden
from tests.imaging import samples as images
from tests.regression.cohorts import MODELS
from tests.using.models import (
    OUTCOMES,
    predicted,
    read_rows,
    safe,
    table_study,
    untidy_table,
    write_network,
    write_regression,
)

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
slow = pytest.mark.slow


def exported(model):
    safe("export", model, "--format", "onnx", "--out", file := model.with_suffix(".onnx"))
    onnx.checker.check_model(file, full_check=True)
    session = onnxruntime.InferenceSession(file)
    return session, json.loads(session.get_modelmeta().custom_metadata_map["safe.description"])


def run_on(session, rows):
    """As an outsider would, from the file's cells and the graph's own list of inputs."""
    columns = {}
    for each in session.get_inputs():
        cells = [row[each.name] for row in rows]
        is_text = each.type == "tensor(string)"
        columns[each.name] = np.array(cells if is_text else [float(c or "nan") for c in cells])
    return session.run(None, columns)


@pytest.mark.parametrize(
    ("outcome", "settings"),
    [
        *((outcome, ("model.kind=linear",)) for outcome in OUTCOMES),
        ("number", ("model.kind=mlp",)),
        pytest.param("class", ("model.kind=mlp",), marks=slow),
        pytest.param("survival", ("model.kind=mlp", "data.clip=false"), marks=slow),
        ("class", ("model.kind=linear", "data.missing_values=complete-cases")),
        ("number", ("model.kind=regression",)),
        ("survival", ("model.kind=regression", "data.missing_values=indicator")),
    ],
)
def test_a_tables_own_cells_give_the_predictions(outcome, settings, tmp_path):
    study, table = table_study(outcome, *settings), untidy_table(tmp_path / "new.csv")
    model = write_network(tmp_path / "model.safetensors", study)
    (session, _), rows, due = exported(model), read_rows(table), predicted(model, table)
    said, doubtful = run_on(session, rows)
    np.testing.assert_allclose(said, due, rtol=0, atol=1e-5)
    assert np.isnan(due).any() == study.data.takes_complete_cases
    assert np.isfinite(due).all(axis=1).sum() > 20
    strange = {("age", "130"), ("sex", "other"), ("_0", "3"), ("survival", "middling")}
    assert doubtful.tolist() == [len(strange.intersection(row.items())) for row in rows]
    np.testing.assert_allclose(run_on(session, rows[:1])[0], said[:1], rtol=1e-12)


@pytest.mark.parametrize("kind", MODELS)
def test_a_fitted_regression_gives_the_predictions(kind, tmp_path):
    model, table = write_regression(tmp_path, kind)
    said, _ = run_on(exported(model)[0], read_rows(table))
    np.testing.assert_allclose(said, predicted(model, table), rtol=0, atol=1e-5)


def test_the_manuals_example_gives_the_predictions(tmp_path, monkeypatch):
    model, table = write_regression(tmp_path, "logistic")
    exported(model)
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "using-a-model.md").read_text()
    due, names = predicted(model, table.rename("new.csv")), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    np.testing.assert_allclose(names["predictions"], due, rtol=0, atol=1e-5)


def image_model(folder, outcome, settings, **data):
    study = images.study_of(*settings, **{"classes": None} | OUTCOMES[outcome] | data)
    return write_network(folder / "model.safetensors", study)


SMALL = "model.width=4", "model.pretrained=false"


@pytest.mark.parametrize(
    ("kind", "outcome", "channels"),
    [
        ("cnn", "class", 3),
        ("linear", "survival", 1),
        pytest.param("mlp", "class", 1, marks=slow),
        pytest.param("resnet18", "survival", 3, marks=slow),
        pytest.param("resnet18", "class", 1, marks=slow),
    ],
)
def test_photographs_prepared_as_the_file_says_give_the_predictions(
    kind, outcome, channels, tmp_path
):
    scaling = {"mean": [0.4, 0.5, 0.6][:channels], "std": [0.2, 0.25, 0.3][:channels]}
    settings = f"model.kind={kind}", *SMALL
    model = image_model(tmp_path, outcome, settings, size=(16, 24), channels=channels, **scaling)
    check_photographs(model, tmp_path)
    # The exporter's notes would give away the folders of the machine that ran it.
    for folder in Path(sys.prefix), Path(__file__).parents[2]:
        assert str(folder).encode() not in model.with_suffix(".onnx").read_bytes()


@slow
@pytest.mark.parametrize(("family", "channels"), [("dinov2", 1), ("vit", 3)])
def test_a_transformer_gives_the_predictions(family, channels, tmp_path):
    pytest.importorskip("transformers")
    settings = "model.kind=vit", f"model.pretrained={images.write_vit(tmp_path / 'vit', family)}"
    data = images.schema_of(channels=channels, mean=0.4, std=0.2)
    study = build_draft(overridden({"sites": ["a", "b"], "data": data}, None, settings), "test")
    check_photographs(write_network(tmp_path / "model.safetensors", study, first_weights), tmp_path)


def check_photographs(model, folder):
    (session, about), rng, inputs = exported(model), np.random.default_rng(0), []
    (folder := folder / "new").mkdir()
    for at, size in enumerate([(50, 37), (9, 11), (16, 24), (40, 20), (33, 90)]):
        pixels = rng.integers(0, 50 * (at + 1), (*size, 3), np.uint8)
        Image.fromarray(pixels).save(folder / f"{at}.png")
        planes = np.float32(pixels / 255).transpose(2, 0, 1)
        if about["channels"] == 1:
            planes = np.float32(np.tensordot([0.299, 0.587, 0.114], planes, 1))[None]
        wanted = about["size"][::-1]
        inputs.append([Image.fromarray(each).resize(wanted, Image.BILINEAR) for each in planes])
    (said,) = session.run(None, {"image": np.array(inputs)})
    due = predicted(model, folder)
    np.testing.assert_allclose(said, due, rtol=0, atol=1e-5)
    np.testing.assert_allclose(
        session.run(None, {"image": np.array(inputs[:1])})[0], due[:1], atol=1e-5
    )
    assert np.ptp(due, axis=0).max() > 1e-3


@slow
def test_volumes_in_a_window_give_the_predictions_of_a_number(tmp_path):
    keys = {"intensity": "window", "window": [-100, 300], "mean": 0.3, "std": 0.2, "label_scale": 3}
    model = image_model(tmp_path, "number", ("model.kind=mc3-18", *SMALL), size=(4, 16, 16), **keys)
    session, about = exported(model)
    volumes = np.random.default_rng(0).normal(100, 200, (3, 4, 16, 16)).astype(np.int16)
    np.savez(tmp_path / "new.npz", images=volumes)
    low, high = about["window"]
    inputs = np.float32((volumes[:, None] - low) / (high - low)).clip(0, 1)
    due = predicted(model, tmp_path / "new.npz")
    np.testing.assert_allclose(session.run(None, {"image": inputs})[0], due, rtol=0, atol=1e-5)
    assert np.ptp(due) > 1e-3
