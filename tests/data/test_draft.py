import random
import re
import statistics

import numpy as np
import pytest
from sklearn.datasets import load_digits

from safe_tui.data import draft_schema, load_dataset
from safe_tui.data.drafting import draft_study
from safe_tui.errors import InputError
from tests.data.samples import number, patients


def with_column(cell, name="extra", count=60):
    rows = patients(count)
    return [[name, *rows[0]], *([cell(at), *row] for at, row in enumerate(rows[1:]))]


def feature(draft, name):
    return next((each for each in draft.schema.features if each.name == name), None)


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        (lambda at: f"P-{at}", "identifiers"),
        (lambda at: at * 5, "identifiers"),
        (lambda at: 1_000_000 + at * 7919, "identifiers"),
        (lambda at: f"{at * 7919:08}", "identifiers"),
        (lambda at: f"2024-01-{at % 9 + 1:02}", "dates"),
        (lambda at: f"{at % 9 + 1}.3.2024 10:30", "dates"),
        (lambda at: f"{at % 9 + 1} March 2024", "dates"),
        (lambda at: f"202401{at % 9 + 1:02}", "dates"),
        (lambda at: f"seen by the doctor on visit {at // 2}", "free text"),
        (lambda at: f"{at % 30} kg", "numbers with a unit"),
        (lambda at: "NA", "empty"),
    ],
)
def test_a_column_that_is_no_feature_is_left_out_by_name(cell, reason, save):
    drafted = draft_schema(save(with_column(cell)), {})
    assert feature(drafted, "extra") is None
    assert any(re.match(f"Left out as {reason}.*extra", each.cause) for each in drafted.findings)


@pytest.mark.parametrize("cell", [lambda at: at + 0.5, lambda at: at**3, lambda at: at // 2])
def test_a_measurement_is_not_taken_for_an_identifier(cell, save):
    assert feature(draft_schema(save(with_column(cell)), {}), "extra").kind == "number"


@pytest.mark.parametrize("bad", ["{} mg", "({})", "{}-", "ND"])
def test_bad_cells_among_numbers_stop_the_draft(bad, save):
    rows = with_column(lambda at: bad.format(at / 4) if at % 2 else at / 4)
    with pytest.raises(InputError, match=r"line 3, column 'extra'.*data\.missing"):
        draft_schema(save(rows), {})


def test_codes_with_letters_are_categories(save):
    rows = with_column(lambda at: "11A" if at < 12 else at % 14, count=200)
    assert feature(draft_schema(save(rows), {}), "extra").categories[-2:] == ("13", "11A")


def test_the_label_is_guessed_by_name_or_else_by_place(save):
    assert draft_schema(save([row[::-1] for row in patients()]), {}).schema.label == "outcome"
    drafted = draft_schema(save([row[:4] for row in patients()]), {})
    assert drafted.schema.class_names == ("no", "yes")
    assert "smoker is taken for the label, as the last column" in drafted.findings[0].cause


def test_the_schema_shows_no_single_patient(save):
    rows = with_column(lambda at: "Kuru" if at == 3 else "flu" if at % 2 else "cold")
    rows[9][3] = "17.4321"
    drafted = draft_schema(save(rows), {})
    assert feature(drafted, "extra").categories == ("cold", "flu", "(rare values)")
    assert "Kuru" not in drafted.schema.model_dump_json()
    values = [float(row[3]) for row in rows[1:] if row is not rows[9]]
    creatinine = feature(drafted, "creatinine")
    assert creatinine.centre == round(statistics.mean(values), 2)
    assert creatinine.scale == round(statistics.pstdev(values), 2)
    assert creatinine.range is None


def test_missing_codes_and_ranges_stay_out_of_the_scaling(save):
    rows = with_column(lambda at: [0, "ND", 900, 10, 20][at % 5], count=400)
    options = {"missing": {"EXTRA": [0, "ND"]}, "ranges": {"extra": [0, 99]}, "categorical": "age"}
    drafted = draft_schema(save(rows), options)
    extra = feature(drafted, "extra")
    assert (extra.centre, extra.scale, extra.missing, extra.range) == (15, 5, ("0", "ND"), (0, 99))
    assert feature(drafted, "age").kind == "category"


def test_given_features_are_kept_and_the_subgroup_is_not_one(save):
    path = save(patients())
    given = draft_schema(path, {"features": [number("age", 1, 2)]}).schema.features
    assert [(each.name, each.centre, each.scale) for each in given] == [("age", 1, 2)]
    schema = draft_schema(path, {"subgroup": "ward", "ignore": "age"}).schema
    assert schema.columns == ("platelets", "creatinine", "smoker")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ignore": "agee"}, "no column 'agee'. If 'age' is"),
        ({"label": "creatinine"}, "too many for classes"),
        ({"classes": [["a"], ["b"]]}, "No row .* has a label"),
        ({"colums": "age"}, "colums"),
        ({"columns": "outcome"}, "no column to learn from"),
        ({"missing": {"outcome": 9}}, "not a feature to draft"),
    ],
)
def test_wishes_that_the_file_cannot_meet_are_refused(options, message, save):
    with pytest.raises(InputError, match=message):
        draft_schema(save(patients()), options)


def test_only_a_column_that_gives_the_label_away_is_a_doubt(save):
    rows, chance = patients(200), random.Random(0)
    rows = [[*rows[0], "stay"], *([*r, chance.gauss(9 * (r[5] == "ill"), 1)] for r in rows[1:])]
    doubts = [
        each for each in draft_study(save(rows), {"sites": ["a", "b"]}).findings if each.is_doubt
    ]
    assert [(each.name, each.cause.split()[0]) for each in doubts] == [("outcome-leak", "stay")]


def test_a_large_sorted_test_set_is_sampled_fairly(save, monkeypatch):
    monkeypatch.setattr("safe_tui.data.tables.draft._SAMPLE_ROWS", 200)
    rows = [["id", "x", "y"], *([at, at / 100 + 0.005, at // 2000] for at in range(4000))]
    drafted = draft_schema(save(rows), {})
    assert feature(drafted, "id") is None
    assert feature(drafted, "x").centre == pytest.approx(20, abs=2.5)


def test_pixels_that_hardly_vary_in_the_test_set_stay_small_at_a_site(save):
    images, digits = load_digits(return_X_y=True)
    header, rows = [*range(64), "digit"], np.c_[images, digits].astype(int).tolist()
    drafted = draft_schema(save([header, *rows[:130]]), {})
    site = load_dataset(save([header, *rows[130:]]), drafted.schema)
    assert [each.name for each in drafted.findings] == ["label"]
    assert site.inputs.shape == (1667, 128)
    assert np.abs(site.inputs).max() == 5
    assert site.labels.tolist() == digits[130:].tolist()
