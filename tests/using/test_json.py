"""A regression's JSON, worked through by hand as its own words say."""

import json
import math

import numpy as np
import pytest

from safe_tui.data import write_table
from tests.regression.cohorts import MODELS, Cohort, category, number
from tests.using.models import (
    predicted,
    read_rows,
    refused,
    safe,
    table_study,
    write_network,
    write_regression,
)


def value_of(column, cell):
    """None where it is missing."""
    if column["kind"] == "category":
        if not cell or cell in column["missing"]:
            return None
        level = cell if cell in column["levels"] else column["unlisted"]
        return None if level == "(missing)" else level
    low, high = column["range"] or (-math.inf, math.inf)
    if not cell or float(cell) in column["missing"] or not low <= float(cell) <= high:
        return None
    return float(cell)


def by_hand(model, row):
    columns = {each["name"]: each for each in model["columns"]}
    values = {name: value_of(each, row[name]) for name, each in columns.items()}
    if None in values.values() and model["missing_values"] == "complete-cases":
        return None

    def value(term):
        if term["column"] is None:
            return 1
        own = values[term["column"]]
        if term["level"] is None:
            return columns[term["column"]]["if_missing"] if own is None else own
        return term["level"] == ("(missing)" if own is None else own)

    def predictor(outcome=None):
        return sum(t["estimate"] * value(t) for t in model["terms"] if t["outcome"] == outcome)

    if model["link"] == "logit":
        odds = [math.exp(predictor(name)) for name in model["outcome"]["classes"]]
        return [each / sum(odds) for each in odds]
    if model["link"] == "identity":
        return [predictor()]
    power = math.exp(predictor() - model["baseline"]["linear_predictor"])
    return [each**power for each in model["baseline"]["survival"]]


def untidy_cohort(kind):
    """With gaps, a code, a rare first level, a year, and a column that is named as a term is."""
    cohort, rng = Cohort.draw(kind, 1, 900), np.random.default_rng(2)
    own = cohort.columns
    own["born"] = 2020 - own.pop("age")
    own["born"][rng.random(900) < 0.05] = 9999
    own["stage"] = np.where(rng.random(900) < 0.05, "", own["stage"])
    own["stage"][:3] = "0"
    cohort.features = [
        number("born", 1958, 4) | {"missing": ["9999"], "range": [1900, 2020]},
        number("smoker", 0.3, 0.5),
        category("stage", "0", "I", "II", "III"),
    ]
    return cohort


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("settings", [(), ("data.missing_values=indicator",)])
def test_the_file_alone_gives_the_predictions(kind, settings, tmp_path):
    model, table = write_regression(tmp_path, kind, *settings, cohort=untidy_cohort(kind))
    strange = [("1905", "1", "I"), ("1800", "0", "II"), ("", "", "III"), ("1960", "1", "IV")]
    cells = [(row["born"], row["smoker"], row["stage"]) for row in read_rows(table)]
    write_table(table, ["born", "smoker", "stage"], cells + strange)
    safe("export", model, "--format", "json", "--out", file := tmp_path / "model.json")
    described, due = json.loads(file.read_text()), predicted(model, table)
    said = [by_hand(described, row) or [math.nan] * due.shape[1] for row in read_rows(table)]
    np.testing.assert_allclose(said, due, rtol=0, atol=1e-5)
    assert np.isnan(due).any() == (not settings)
    assert (described["columns"][2]["reference"], described["dropped"]) == ("I", ["stage=0"])


def test_the_file_has_the_errors_of_the_pooled_fit(tmp_path):
    model, _ = write_regression(tmp_path, "cox", cohort=(cohort := Cohort.draw("cox", 0)))
    safe("export", model, "--format", "json", "--out", file := tmp_path / "model.json")
    terms, pooled = json.loads(file.read_text())["terms"], cohort.reference()
    assert [each["term"] for each in terms] == ["age", "smoker", "stage=II", "stage=III"]
    np.testing.assert_allclose([each["std_error"] for each in terms], pooled.bse, rtol=1e-5)


def test_a_network_is_sent_to_onnx(tmp_path):
    model = write_network(tmp_path / "model.safetensors", table_study("class"))
    out = tmp_path / "model.json"
    assert "--format onnx" in refused("export", model, "--format", "json", "--out", out)
    assert not out.exists()
