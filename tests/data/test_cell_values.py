"""Cells as laboratories, registries and people write them."""

import random

import numpy as np
import pytest

from safe_tui.data import load_dataset, read_table
from safe_tui.data.tables.parsing import parse_table
from safe_tui.errors import InputError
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
)
from tests.data.samples import category, number, schema_of, text

DIAGNOSES = ["0389", "389", "4280", "25000", "0088", "486", "5849", "2724", "42731", "5990", "2859"]


def numbers_in(save, cells, separator=",", other="1", **figures):
    rows = [["x", "z", "y"], *([cell, other, 0] for cell in cells)]
    schema = schema_of(number("x", **figures), number("z"))
    return parse_table(save(text(rows, separator)), schema).columns[0].values.tolist()


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("dx", DIAGNOSES),
        ("dx", [*DIAGNOSES[1:4], *DIAGNOSES[5:], "4019", "2449", "V5861"]),
        ("dx", ["038.9", "401.9", "428.1"]),
        ("race", ["0", "8515", "8516", "8527", "44814659"]),
        ("gender_concept_id", ["8507", "8532"]),
        ("DRG", ["291", "470", "871"]),
    ],
)
def test_codes_are_categories_with_their_leading_zeros(name, codes, save):
    draft = drafted(save, cohort(0, 400, **{name: one_of(*codes)}))
    listed = feature(draft, name).categories
    assert sorted(listed) == sorted(codes)
    inputs = checked(save, draft, cohort(1, len(codes), **{name: listed})).data.inputs
    assert (inputs[:, 7:-1] == np.eye(len(codes))).all()


def test_a_code_still_matches_once_a_spreadsheet_has_cut_its_zero(save):
    dataset = load_dataset(save("c,y\n389,0\n"), schema_of(category("c", "0389", "4280")))
    assert dataset.inputs.tolist() == [[1, 0, 0]]


def test_dealing_a_table_out_keeps_codes_and_limits(save):
    rows = read_table(save("dx;x\n038.9;<0,01\n401.9;>1,5\n")).rows
    assert rows == [["038.9", "<0.01"], ["401.9", ">1.5"]]


@pytest.mark.parametrize("words", [("FALSE", "TRUE"), ("No", "Yes"), ("n", "y"), (0, 1)])
@pytest.mark.parametrize("study", [(0, 1), ("no", "yes"), ("FALSE", "TRUE")])
def test_no_and_yes_match_in_any_spelling_as_features_and_as_labels(study, words, save):
    def spelt(seed, pair):
        table = changed(cohort(seed, x=one_of(0, 1)), "x", pair.__getitem__)
        return changed(table, "outcome", pair.__getitem__)

    draft = drafted(save, spelt(0, study))
    same, other = (checked(save, draft, spelt(1, pair)) for pair in (study, words))
    assert (other.data.digest(b""), other.rows, doubts(other)) == (same.data.digest(b""), 200, [])


def test_a_draft_makes_one_class_or_category_of_several_words_for_yes(save):
    draft = drafted(save, cohort(0, x=one_of("no", "yes", "Y"), outcome=one_of("0", "1", "TRUE")))
    assert len(feature(draft, "x").categories) == 2
    assert draft.study.data.classes == {"0": ("0",), "1": ("1", "TRUE")}
    assert (len(draft.test_set.labels), doubts(draft)) == (200, [])


def test_one_error_names_every_column_that_holds_labels_in_place_of_codes(save):
    codes = {"nyha": one_of(1, 2, 3), "smoker": one_of(1, 2)}
    draft = drafted(save, cohort(0, **codes))
    site = cohort(1, nyha=one_of("Class I"), smoker=one_of("Yes", "No"), sex=one_of("Female"))
    with pytest.raises(InputError, match=r"'nyha'.*'smoker'.*'sex'.*Export the raw codes"):
        checked(save, draft, site)
    with pytest.raises(InputError, match=r"'outcome'.*'nyha'.*'smoker'.*Export the raw codes"):
        checked(save, draft, changed(site, "outcome", ["Alive", "Dead"].__getitem__))


def test_a_result_beyond_a_limit_is_read_at_the_limit_unless_the_study_lists_it(save):
    cells = ["<0.01", "< 0.5", ">=60", "\u22641.5", "2"]
    assert numbers_in(save, cells) == [0.01, 0.5, 60, 1.5, 2]
    assert np.isnan(numbers_in(save, cells, missing=["<0.01"])[0])


def test_a_column_that_is_mostly_at_a_limit_is_one_of_numbers_with_a_notice(save):
    draft = drafted(save, cohort(0, egfr=[">60"] * 160 + list(range(20, 60))))
    assert feature(draft, "egfr").kind == "number"
    assert "160 results such as '>60'" in finding(draft, "censored").cause
    assert doubts(draft) == []


def test_bands_are_categories_and_never_numbers(save):
    table = cohort(0, age=one_of("<65", ">=65"))
    assert feature(drafted(save, table), "age").categories == ("<65", ">=65")
    with pytest.raises(InputError, match="'<65' and '>=65' are bands"):
        checked(save, drafted(save, cohort(0)), table)


@pytest.mark.parametrize("code", ["UNK", "NASK", "ASKU", "[Not Available]"])
def test_an_exports_code_for_missing_is_missing_with_a_notice(code, save):
    def with_gaps(word):
        table = changed(cohort(0), "age", lambda _: word, slice(15))
        return changed(table, "sex", lambda _: word, slice(15, 30))

    blank = drafted(save, with_gaps(""))
    report = checked(save, blank, with_gaps(code))
    expected = blank.test_set.digest(b"")
    assert (
        report.data.digest(b"") == drafted(save, with_gaps(code)).test_set.digest(b"") == expected
    )
    assert finding(report, "missing-word").cause.startswith("30 cells read as missing")


def test_a_code_for_missing_that_is_also_a_common_name_is_a_class_or_a_category(save):
    kinds = one_of("MSK", "Cardiac", "GI")
    draft = drafted(save, cohort(0, specialty=kinds, outcome=kinds))
    assert feature(draft, "specialty").categories == draft.study.data.class_names
    assert len(draft.test_set.labels) == 200
    other = drafted(save, cohort(0, outcome=one_of("Cardiac", "GI")))
    assert doubts(checked(save, other, cohort(1, outcome=kinds))) == ["unknown-labels"]


def test_both_answers_are_listed_even_where_one_is_rare(save):
    draft = drafted(save, cohort(0, x=["No"] * 197 + ["yes"] * 3))
    assert feature(draft, "x").categories == ("No", "Yes")


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("drg_weight", normal(2, 0.5), "number"),
        ("n_icd_codes", one_of(1, 2, 3, 4), "number"),
        ("birth_weight", lambda rng, rows: rng.normal(3400, 450, rows).round(), "number"),
        ("titre", one_of("1:40", "1:80", "1:160"), "category"),
    ],
)
def test_a_measurement_is_not_taken_for_a_code_a_serial_number_or_a_time(name, values, kind, save):
    assert feature(drafted(save, cohort(0, 60, **{name: values})), name).kind == kind


def test_columns_with_one_mark_never_outvote_a_column_with_the_other(save):
    rows = [["sg", "ph", *"abcdefghijkl", "y"], *[["1.016", "7.40", *["0,5"] * 12, 0]] * 30]
    schema = schema_of(*(number(name, 1) for name in rows[0][:-1]))
    assert set(parse_table(save(rows), schema).columns[0].values) == {1.016}


def test_a_test_sets_unlisted_category_keeps_the_inputs_that_its_commitment_has(save):
    path, schema = save("c,y\nUNK,0\n1,1\n"), schema_of(category("c", "no", "yes"))
    assert load_dataset(path, schema, is_test_set=True).inputs.tolist() == [[0, 0, 0], [0, 0, 0]]
    assert load_dataset(path, schema).inputs.tolist() == [[0, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize(("usual", "slip"), [".,", ",."])
def test_a_few_cells_with_the_other_mark_never_rescale_a_column(usual, slip, separator, save):
    chance = random.Random(0)
    for slips in 1, 3, 30:
        values = [chance.randint(1005, 1030) / 1000 for _ in range(200 - slips)]
        cells = [f"1{slip}02"] * slips + [f"{value:.3f}".replace(".", usual) for value in values]
        assert numbers_in(save, cells, separator, centre=1.02) == [1.02] * slips + values


def test_one_cell_of_another_column_rescales_nothing_and_one_decimal_shrinks_no_thousands(save):
    rows = [["x", "z", "y"], ["1.020", "1,5", 0], *[["1.020", "1", 0]] * 99]
    parsed = parse_table(save(rows), schema_of(number("x", 1), number("z")))
    assert set(parsed.columns[0].values) == {1.02}
    assert numbers_in(save, ["12,5", *["1,250"] * 99], centre=1200) == [12.5, *[1250] * 99]


def test_a_draft_refuses_by_its_line_a_mark_that_one_cell_alone_would_decide(save):
    table = cohort(0, x=["1,02", *["1.020"] * 199])
    path = save(text([list(table), *zip(*table.values(), strict=True)], ";").replace(".0;", ";"))
    with pytest.raises(InputError, match=r"line 3, column 'x': '1\.020' may mean"):
        read_table(path)
