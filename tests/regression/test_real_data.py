"""Real studies against fits of the pooled rows."""

import csv
import json
from collections import defaultdict

import numpy as np
import pytest

from safe_tui.data import Dataset, load_dataset, write_table
from safe_tui.learning.scoring import score_model
from tests.regression.cohorts import assert_equal_fits, number
from tests.regression.test_studies import ALL_ROWS, Regression
from tests.shared_data import shared

BRCA = {"outcome": "survival", "label": "E", "time": "T", "split": "fold", "horizons": [365, 1825]}


def by_site(folder, name, column):
    sites = defaultdict(list)
    for row in csv.DictReader(shared(f"data/{name}").read_text().splitlines()):
        sites[f"site {row.pop(column)}"].append(row)
    files = {site: folder / f"{at}.csv" for at, site in enumerate(sites)}
    for site, rows in sites.items():
        write_table(files[site], list(rows[0]), (list(row.values()) for row in rows))
    return files


def heart(folder):
    names = "cleveland", "hungarian", "switzerland", "va"
    features = [number("age", 54, 9), number("sex", 0.8, 0.5), number("thalach", 140, 25)]
    features += [number("exang", 0.4, 0.5), number("oldpeak", 0.9, 1.1)]
    section = {"label": "num", "classes": {"well": [0], "ill": [1, 2, 3, 4]}, "features": features}
    return section, {name: shared(f"data/heart-disease/{name}.csv") for name in names}, ALL_ROWS


def arizona(folder):
    features = [number(name, 0.5, 0.5) for name in ("procedure", "sex", "age75", "admit")]
    section = {"outcome": "number", "label": "los", "label_centre": 9, "label_scale": 7}
    return (
        section | {"features": features},
        by_site(folder, "arizona/azpro.csv", "hospital"),
        ALL_ROWS,
    )


def brca(folder):
    features = [number("age_at_index", 58, 13)]
    features += [number(f"ajcc_pathologic_t_{size}", 0.2, 0.5) for size in ("T3", "T1c")]
    return BRCA | {"features": features}, by_site(folder, "tcga-brca/brca.csv", "region")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "make"), [("heart", heart), ("arizona", arizona), ("tcga-brca", brca)]
)
async def test_a_real_study_gives_the_pooled_fit_in_few_rounds(tmp_path, name, make):
    known = json.loads(shared("data/fits.json").read_text())[name]
    study = Regression(tmp_path, *make(tmp_path))
    state = await study.run()
    assert [each.term for each in state.fit.coefficients] == list(known["terms"])
    assert state.fit.rows == known["rows"]
    figures = np.array([[each["estimate"], each["std_error"]] for each in known["terms"].values()])
    assert_equal_fits(state.fit, *figures.T, tolerance=1e-6)
    assert len(state.training) <= 10
    assert (await study.audited()).verdict == "passed"


def all_of_brca():
    """Its age, and 38 columns of 0 and 1."""
    header = next(csv.reader(shared("data/tcga-brca/brca.csv").read_text().splitlines()))
    flags = [name for name in header if name not in ("pid", "region", "fold", "E", "T")][1:]
    assert len(flags) == 38
    return BRCA | {"features": [number("age_at_index", 58, 13), *map(number, flags)]}


def pooled_c_index(study, model, files):
    tests = [load_dataset(file, study.data) for file in files.values()]
    rows = (
        np.concatenate([getattr(each, part)[each.is_test] for each in tests])
        for part in ("inputs", "labels")
    )
    return score_model(study, model, Dataset(*rows)).c_index


@pytest.mark.slow
async def test_a_ridge_on_all_of_tcga_brcas_features_ranks_its_test_rows_well(tmp_path):
    files = by_site(tmp_path, "tcga-brca/brca.csv", "region")
    study = Regression(tmp_path, all_of_brca(), files, "model.ridge=0.01")
    state = await study.run()
    model = study.home.current_study().tensors.load(state.model)
    assert state.fit.rows == 866
    assert pooled_c_index(state.study, model, files) >= 0.84
