"""Every site reads the study, so it shows no patient of the test set."""

import numpy as np
import pytest

from safe_tui.errors import InputError
from tests.data.cohorts import (
    changed,
    cohort,
    doubts,
    drafted,
    feature,
    finding,
    normal,
    one_of,
    repeated,
    skewed,
)


def text_of(draft):
    return draft.study.model_dump_json()


@pytest.mark.parametrize("visits", [1, 3, 25])
@pytest.mark.parametrize(
    ("column", "spell"),
    [
        ("name", "Person {} Example".format),
        ("col3", "Person {} Example".format),
        ("record_number", "R-{:04}".format),
        ("ref", "R-{:04}".format),
        ("ref", lambda n: 4_100_003 + 7919 * n),
        ("PatientID", int),
    ],
)
def test_an_identifier_is_left_out_however_often_it_repeats(column, spell, visits, save):
    table = repeated(cohort(0, 60, **{column: list(map(spell, range(60)))}), visits)
    table["pulse"] = cohort(1, 60 * visits)["pulse"]
    draft = drafted(save, table)
    assert [each.name for each in draft.study.data.features] == ["age", "pulse", "sex"]
    assert column in finding(draft, "left-out").cause
    assert doubts(draft) == []


@pytest.mark.parametrize("visits", [12, 40])
@pytest.mark.parametrize("column", ["patient_mrn", "PatientLastName", "hospital_number", "x7"])
def test_an_identifier_is_known_where_only_sex_stays_the_same(column, visits, save):
    people = cohort(0, 30, **{column: [f"Q{n:03}Z" for n in range(30)]})
    same = repeated({name: people[name] for name in (column, "sex")}, visits)
    draft = drafted(save, cohort(1, 30 * visits) | same)
    assert "Q0" not in text_of(draft)
    assert "to 30 patients" in finding(draft, "repeated-patients").cause


def test_many_texts_of_a_few_rows_each_are_never_listed(save):
    assert (
        feature(drafted(save, cohort(0, 360, x=[f"Q{n // 12}Z" for n in range(360)])), "x") is None
    )


@pytest.mark.parametrize("spell", [lambda n: f"P{n // 12}", lambda n: "" if n % 12 else f"P{n}"])
def test_the_floor_goes_by_patients_beside_an_identifier_of_each_row(spell, save):
    table = cohort(0, 480, record_id=range(480), patient_name=list(map(spell, range(480))))
    assert "Kuru" not in text_of(drafted(save, changed(table, "sex", lambda _: "Kuru", slice(12))))


def test_a_column_that_others_derive_from_is_no_identifier(save):
    table = cohort(0, 1000, gcs=one_of(*range(3, 16)), dx=one_of(*(f"D{n}" for n in range(12))))
    table["age_band"] = [age // 10 for age in table["age"]]
    table["coma"], table["severity"] = ([int(gcs < cut) for gcs in table["gcs"]] for cut in (9, 13))
    table["chapter"] = ["AB"[len(dx) - 2] + dx[-1] for dx in table["dx"]]
    draft = drafted(save, table | {"MRN": ["REDACTED"] * 1000})
    assert {each.name for each in draft.study.data.features} == table.keys() - {"outcome"}
    assert "repeated-patients" not in [each.name for each in draft.findings]


def test_a_score_that_defines_the_label_is_a_leak_and_no_identifier(save):
    table = cohort(0, 1000, phq=one_of(*range(28)))
    table["outcome"] = [int(score >= 10) for score in table["phq"]]
    assert doubts(drafted(save, table)) == ["outcome-leak"]


def test_a_column_of_two_small_groups_is_left_out(save):
    assert feature(drafted(save, cohort(0, x=[500] * 4 + [0] * 9 + [""] * 187)), "x") is None


def test_many_categories_and_repeated_measurements_are_no_identifiers(save):
    wards = one_of(*(f"W{n}" for n in range(30)))
    table = repeated(cohort(0, 900, unit=wards, weight=normal(80, 12), mrn=range(900)), 2)
    draft = drafted(save, table)
    assert len(feature(draft, "unit").categories) == 30
    assert feature(draft, "weight").centre == pytest.approx(80, abs=1)


@pytest.mark.parametrize("identifier", [{"id": range(200)}, {}])
@pytest.mark.parametrize("column", ["sex", "outcome"])
def test_a_category_or_class_needs_ten_patients_however_many_rows_they_have(
    column, identifier, save
):
    for patients, is_named in (9, False), (10, True):
        table = changed(cohort(0, **identifier), column, lambda _: "Kuru", slice(patients))
        assert ("Kuru" in text_of(drafted(save, repeated(table, 4)))) is is_named


@pytest.mark.parametrize("values", [normal(5, 1), skewed(1), [0] * 200, one_of(0, 1)])
@pytest.mark.parametrize("patients", [1, 9])
def test_far_values_of_a_few_patients_cannot_be_read_off_a_scale(values, patients, save):
    def figures(far):
        table = changed(cohort(0, x=values), "x", lambda _: far, slice(patients))
        found = feature(drafted(save, table), "x")
        return found.centre, found.scale

    assert figures(48_200) == figures(731) == figures(3.3e9)
    assert figures(48_200)[1] < 2


def test_a_flag_does_not_count_the_few_who_have_it(save):
    tables = (cohort(0, 30, x=[1] * count + [0] * (30 - count)) for count in range(10))
    found = {feature(drafted(save, table, classes=[0, 1]), "x") for table in tables}
    assert [(each.centre, each.scale) for each in found] == [(0, 1)]


def test_figures_are_the_mean_and_deviation_of_a_column_with_nothing_far(save):
    table = cohort(0, x=normal(240, 45))
    found = feature(drafted(save, table), "x")
    assert (found.centre, found.scale) == (round(np.mean(table["x"])), round(np.std(table["x"])))


@pytest.mark.parametrize("classes", [{}, {"classes": [0, 1]}])
@pytest.mark.parametrize("table", [cohort(0, 3), repeated(cohort(0, 9, patient_id=range(9)), 30)])
def test_a_test_set_of_fewer_than_ten_patients_is_refused(table, classes, save):
    with pytest.raises(InputError, match=r"has [39] patients.*at least 10"):
        drafted(save, table, **classes)


def test_a_test_set_with_one_large_class_is_refused(save):
    with pytest.raises(InputError, match="fewer than two classes of 10"):
        drafted(save, cohort(0, outcome=[1] * 9 + [0] * 191))


@pytest.mark.parametrize("ill", [2, 9, 10])
def test_a_listed_class_of_a_few_test_patients_is_a_doubt(save, ill):
    table = {"age": [20 + n * 37 % 61 for n in range(120)], "y": [int(n < ill) for n in range(120)]}
    draft = drafted(save, table, label="y", classes={"0": ["0"], "1": ["1"]})
    assert doubts(draft) == ["small-test-class"] * (ill < 10)
