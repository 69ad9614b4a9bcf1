"""What may be misread is a doubt, and clean data raises none."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

from safe_tui.data import allowances, load_inputs
from safe_tui.data.tables.patients import originals
from safe_tui.errors import InputError
from safe_tui.findings import parse_allowed
from tests.data.cohorts import (
    changed,
    checked,
    cohort,
    doubts,
    drafted,
    feature,
    finding,
    normal,
    one_of,
    repeated,
    rows_of,
    skewed,
)

CLEAN = {
    "normal": normal(5, 1),
    "about zero": normal(0, 3),
    "skewed": skewed(1),
    "very skewed": skewed(2),
    "count": lambda rng, rows: rng.poisson(1.5, rows),
    "long count": lambda rng, rows: rng.geometric(0.1, rows),
    "mostly zero": lambda rng, rows: (rng.random(rows) < 0.2) * skewed(1)(rng, rows),
    "saturation": lambda rng, rows: np.minimum(100, 102 - rng.poisson(4, rows)),
    "flag": one_of(0, 1),
    "rare flag": one_of(0, 1, p=[0.98, 0.02]),
    "grade": one_of(1, 2, 3, 4, p=[0.1, 0.2, 0.3, 0.4]),
    "signed": one_of(-2, -1, 0, 1, 2),
    "apgar": one_of(1, 2, 3, 7, 8, 9, p=[0.01, 0.01, 0.02, 0.1, 0.3, 0.56]),
    "agitation": one_of(*range(-5, 5)),
    "rarely 2": one_of(1, 2, p=[0.98, 0.02]),
    "score to ten": one_of(*range(11)),
    "year": one_of(2018, 2019, 2020, 2021),
    "dose": one_of(0, 500, 1000, 2500, 5000),
    "ward": one_of("A", "B", "C", "D", p=[0.6, 0.3, 0.07, 0.03]),
}


@pytest.mark.parametrize("seed", range(8))
def test_clean_tables_of_any_size_raise_no_doubt(seed, save):
    draft = drafted(save, cohort(seed, 300, **CLEAN))
    assert doubts(draft) == []
    assert [each.name for each in draft.study.data.features if each.kind == "category"] == [
        "sex",
        "ward",
    ]
    for rows in 1, 4, 30, 100, 2000:
        assert doubts(checked(save, draft, cohort([seed, rows], rows, **CLEAN))) == [], rows


def test_digits_raise_no_doubt_at_small_sites_or_at_sites_of_one_digit(save):
    images, digits = load_digits(return_X_y=True)

    def table(rows):
        return {f"p{n}": images[rows, n].tolist() for n in range(64)} | {"y": digits[rows].tolist()}

    draft = drafted(save, table(slice(0, None, 5)))
    sites = [*(slice(n, None, 37) for n in range(0, 37, 3)), *(digits == n for n in range(10))]
    assert doubts(draft) + [d for s in sites for d in doubts(checked(save, draft, table(s)))] == []


@pytest.mark.parametrize("rows", [1, 5, 200])
@pytest.mark.parametrize(
    ("values", "convert"),
    [
        (normal(240, 45), lambda mg_dl: mg_dl / 38.67),
        (normal(1.1, 0.3), lambda mg_dl: mg_dl * 88.4),
        (normal(37, 0.7), lambda celsius: celsius * 1.8 + 32),
        (normal(170, 9), lambda cm: cm / 100),
    ],
)
def test_other_units_are_a_doubt_even_in_one_row_to_predict(values, convert, rows, save):
    draft = drafted(save, cohort(0, x=values))
    path = save(rows_of(changed(cohort(1, rows, x=values), "x", convert)))
    assert doubts(load_inputs(path, draft.study.data)) == ["other-units"]


@pytest.mark.parametrize(
    ("values", "factor"),
    [
        (normal(78, 15), 2.205),
        (normal(172, 30), 1 / 2.205),
        (skewed(1.5), 1000),
        (skewed(1.5), 1 / 1000),
        (normal(0, 3), 1 / 100),
        (one_of(0, 10, 25, 40, 55, 70, 90, 100), 1 / 100),
        (lambda rng, rows: (rng.random(rows) < 0.4) * rng.integers(1, 40, rows), 1000),
        (lambda rng, rows: (rng.random(rows) < 0.4) * rng.integers(1, 40, rows), 1 / 1000),
        (one_of(0, 0.1, 0.25, 0.55, 1), 100),
    ],
)
def test_other_units_are_a_doubt_whatever_the_columns_shape(values, factor, save):
    draft = drafted(save, cohort(0, x=values))
    site = changed(cohort(1, x=values), "x", lambda value: value * factor)
    assert doubts(checked(save, draft, site)) == ["other-units"]


def test_another_mix_of_patients_is_no_doubt(save):
    draft = drafted(save, cohort(0, x=normal(78, 15), flag=one_of(0, 1, p=[0.9, 0.1])))
    assert doubts(checked(save, draft, cohort(1, x=normal(95, 20), flag=[1] * 200))) == []


@pytest.mark.parametrize(
    ("codes", "move"),
    [
        (one_of(0, 1), lambda code: code + 1),
        (one_of(0, 1, p=[0.97, 0.03]), lambda code: code + 1),
        (one_of(0, 1), lambda code: 2 - code),
        (one_of(0, 1), lambda code: 2 * code - 1),
        (one_of(1, 2), lambda code: code - 1),
        (one_of(0, 1, 2), lambda code: code + 1),
        (one_of(1, 2, 3, 4), lambda code: code - 1),
        (one_of(1, 2, 3, 4, 5), lambda code: code + 1),
    ],
)
def test_shifted_codes_are_a_doubt(codes, move, save):
    draft = drafted(save, cohort(0, x=codes))
    assert doubts(checked(save, draft, changed(cohort(1, x=codes), "x", move))) == ["shifted-codes"]


@pytest.mark.parametrize(
    ("values", "code", "rows"),
    [
        (normal(24, 8), 999, 1),
        (normal(24, 8), 998, 20),
        (normal(240, 45), 0, 20),
        (normal(240, 45), 0, 140),
        (normal(0, 1), -999, 5),
        (lambda rng, rows: rng.poisson(4, rows), -1, 10),
        (one_of(0, 1), 9, 4),
        (one_of(*range(7)), 9, 30),
        (lambda rng, rows: rng.poisson(4, rows), -4, 10),
    ],
)
def test_a_code_for_missing_is_a_doubt_until_the_study_lists_it(values, code, rows, save):
    clean = drafted(save, cohort(0, x=values))
    table = changed(cohort(0, x=values), "x", lambda _: code, slice(rows))
    draft = drafted(save, table)
    assert doubts(draft) == doubts(checked(save, clean, table)) == ["missing-code"]
    assert f"data.missing.x=[{code}]" in finding(draft, "missing-code").remedy
    listed = drafted(save, table, missing={"x": [code]})
    assert doubts(listed) == []
    assert feature(draft, "x").scale == feature(listed, "x").scale


@pytest.mark.parametrize("other", [20, 180])
@pytest.mark.parametrize("factor", [88.4, 1 / 100])
def test_rows_in_two_units_are_a_far_cluster_that_sets_no_scale(factor, other, save):
    table = changed(cohort(0, x=skewed(0.3)), "x", lambda value: value * factor, slice(other))
    draft = drafted(save, table)
    assert doubts(draft) == ["far-cluster"]
    assert "in 20 of 200 rows" in finding(draft, "far-cluster").cause
    usual = factor if other > 100 else 1
    assert feature(draft, "x").scale == pytest.approx(0.32 * usual, rel=0.15)


@pytest.mark.parametrize(
    ("column", "name"), [("outcome", "unknown-labels"), ("sex", "unknown-categories")]
)
def test_over_a_twentieth_of_unknown_labels_or_categories_is_a_doubt(column, name, save):
    draft = drafted(save, cohort(0))
    for rows, is_doubt in (10, False), (11, True):
        report = checked(save, draft, changed(cohort(1), column, lambda _: "X", slice(rows)))
        assert finding(report, name).is_doubt is is_doubt


def test_a_fifth_may_be_unknown_where_the_draft_withheld_rare_categories(save):
    draft = drafted(save, changed(cohort(0), "sex", lambda _: "X", slice(9)))
    for rows, expected in (40, []), (41, ["unknown-categories"]):
        report = checked(save, draft, changed(cohort(1), "sex", lambda _: "X", slice(rows)))
        assert doubts(report) == expected
    assert report.data.inputs[0, 4:].tolist() == [0, 0, 1, 0]


def test_a_row_with_no_predictor_is_a_doubt(save):
    draft, site = drafted(save, cohort(0)), cohort(1)
    for name in "age", "pulse", "sex":
        assert doubts(checked(save, draft, site)) == []
        site = changed(site, name, lambda _: "", slice(7, 8))
    assert finding(checked(save, draft, site), "no-predictors").lines == (9,)


@pytest.mark.parametrize(("rows", "again"), [(200, 200), (200, 50), (6000, 6000)])
def test_wholesale_copies_are_a_doubt_in_training_but_not_in_predicting(rows, again, save):
    draft = drafted(save, cohort(0))
    site = {name: cells + cells[:again] for name, cells in cohort(1, rows).items()}
    assert doubts(checked(save, draft, site)) == ["copied-rows"]
    assert doubts(load_inputs(save(rows_of(site)), draft.study.data)) == []


def test_an_identifier_tells_copies_among_rows_that_are_not_distinctive(save):
    draft = drafted(save, cohort(0), ignore="age,pulse")
    site = cohort(1, 1000, patient_id=range(1000))
    assert doubts(checked(save, draft, site)) == []
    again = {name: cells + cells[:500] for name, cells in site.items()}
    assert "500 of 1,500 rows" in finding(checked(save, draft, again), "copied-rows").cause


@pytest.mark.parametrize("rows", [200, 5000])
def test_two_units_are_found_where_their_tails_meet(rows, save):
    table = changed(cohort(0, rows, x=skewed(0.6)), "x", lambda mg: mg * 88.4, slice(rows // 10))
    assert doubts(drafted(save, table)) == ["far-cluster"]


def test_a_copy_of_the_label_is_a_doubt_in_the_smallest_test_set(save):
    table = cohort(0, 22, outcome=[0, 1] * 11, died=["N", "Y"] * 11)
    assert doubts(drafted(save, table)) == ["outcome-leak"]


def test_rows_that_are_alike_by_chance_are_no_copies(save):
    flags = {f"flag {n}": one_of(0, 1) for n in range(4)}
    draft = drafted(save, cohort(0, **flags), ignore="age,pulse")
    assert doubts(draft) == doubts(checked(save, draft, repeated(cohort(1, **flags), 2))) == []
    assert doubts(checked(save, drafted(save, cohort(0)), cohort(1, 30_000))) == []


def test_each_copy_is_traced_to_the_row_that_a_search_finds():
    rng = np.random.default_rng(0)
    for _ in range(50):
        rows = rng.normal(size=(60, 4)).round(2)[rng.integers(0, 60, 150)].tolist()
        assert originals(np.transpose(rows)).tolist() == list(map(rows.index, rows))


@pytest.mark.parametrize("date", ["2020-01-03 00:00:00", "3-Jan", "Oct-19", "03.01.2020", "1/3/20"])
def test_a_date_among_categories_is_a_doubt_in_a_draft_and_at_a_site(date, save):
    bands = one_of("none", "1-3", "4 to 9", "10-19", "1:40")
    clean = drafted(save, cohort(0, nodes=bands))
    assert doubts(clean) == []
    for rows in 2, 40:
        table = changed(cohort(0, nodes=bands), "nodes", lambda _: date, slice(rows))
        assert doubts(drafted(save, table)) == ["dates-among-categories"]
        assert "dates-among-categories" in doubts(checked(save, clean, table))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (("Mass", "Effusion", "Mass|Nodule"), ["several-labels"]),
        (("flu", "asthma", "flu; asthma"), ["several-labels"]),
        (("well", "dead/dependent", "ill, at home"), []),
    ],
)
def test_labels_that_list_several_findings_are_a_doubt_unless_classes_are_set(
    labels, expected, save
):
    table = cohort(0, outcome=one_of(*labels))
    assert doubts(drafted(save, table)) == expected
    assert doubts(drafted(save, table, classes=[labels[:1], labels[1:]])) == []


def test_an_allowance_holds_only_for_the_doubts_that_were_shown(save, tmp_path):
    draft = drafted(save, cohort(0))
    months = changed(cohort(1), "age", lambda years: 12 * years)
    shown = checked(save, draft, months).findings
    assert allowances.allow(tmp_path, shown, ["copied-rows"]) == set()
    assert allowances.allow(tmp_path, shown, ["other-units"]) == {"other-units"}
    assert allowances.allowed_before(tmp_path, shown) == {"other-units"}
    worse = checked(save, draft, changed(months, "pulse", lambda beats: beats / 60)).findings
    assert allowances.allowed_before(tmp_path, worse) == set()
    assert "age" not in (tmp_path / allowances.ALLOWED_FILE).read_text()


def test_a_mistyped_name_to_allow_is_refused():
    assert parse_allowed(["Other-Units,copied-rows"]) == {"other-units", "copied-rows"}
    with pytest.raises(InputError, match="Did you mean other-units"):
        parse_allowed(["other_unit"])
