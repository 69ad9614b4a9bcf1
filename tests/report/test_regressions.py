"""The report of each kind of regression, against statsmodels' fit of the pooled rows."""

import math
import re

import numpy as np
import pytest

from tests.regression.cohorts import Cohort
from tests.regression.test_studies import ALL_ROWS, Regression
from tests.report.reading import Page, check_whole, rows_of, shapes


async def reported(folder, cohort, *settings):
    study = Regression.of(folder, cohort, *settings)
    await study.run()
    results = study.home.current_study().results
    check_whole(page := Page((results / "report.html").read_text("utf-8")), results)
    return page, results


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "measure", "shown"),
    [
        ("cox", "Hazard ratio", math.exp),
        ("logistic", "Odds ratio", math.exp),
        ("least squares", "Difference", float),
    ],
)
async def test_table_and_forest_give_the_pooled_fit_with_no_test_patients(
    tmp_path, model, measure, shown
):
    cohort = Cohort.draw(model, 0, 900)
    cohort.columns["age"][:40] = np.nan
    page, results = await reported(tmp_path, cohort, ALL_ROWS)
    known = cohort.reference(rows=slice(40, None))
    smoker = map(shown, (known.params[-3], *known.conf_int()[-3]))
    effect = "{:.2f} ({:.2f} to {:.2f})".format(*smoker)
    assert f"{measure} (95% CI) p age per unit" in page.text
    assert f"smoker 1 against 0 {effect}" in page.text
    forest = (results / "forest-plot.svg").read_text()
    assert effect in forest and len(shapes(forest, "circle")) == 4
    assert ("logarithmic" in forest) == (shown is math.exp)

    assert "trained on 860 patients" in page.text and "complete-case analysis" in page.text
    assert "A missing predictor: 40" in (results / "patient-flow.svg").read_text()
    assert f"smoker = 1 {cohort.columns['smoker'][40:].sum()} (" in page.text
    assert "The model was not tested" in page.text and "There are no shares" in page.text
    assert not {"warn", "bad"} & set(re.findall('class="(.*?)"', page.html.split("<main>")[0]))


@pytest.mark.parametrize(
    ("model", "plots"),
    [
        ("cox", ("c-index", "observed-to-expected")),
        pytest.param("least squares", ("rmse", "mean-error"), marks=pytest.mark.slow),
        pytest.param("multinomial", ("auroc",), marks=pytest.mark.slow),
    ],
)
async def test_each_site_is_in_the_plots_of_performance_and_of_shares(tmp_path, model, plots):
    page, results = await reported(tmp_path, Cohort.draw(model, 1, 2400))
    figures = rows_of(results / "performance.csv")
    for name in plots:
        svg = (results / f"{name}.svg").read_text()
        drawn = [each.text for each in shapes(svg, "text")]
        own = [row for row in figures if row["measure"] == name.replace("-", "_")]
        assert [row["name"] for row in own] == ["All together", "north", "south", "east"]
        for row in own:
            beside = drawn[drawn.index(row["name"]) + 1]
            assert float(beside.split()[0]) == pytest.approx(float(row["figure"]), abs=0.006)
    bands = [row for row in rows_of(results / "calibration.csv") if row["band"] != "all"]
    assert len(shapes((results / "calibration.svg").read_text(), "circle")) == len(bands) > 1
    for row in rows_of(results / "values.csv"):
        assert f"{row['site']} {100 * float(row['share']):.1f} (" in page.text
