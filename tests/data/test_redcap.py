"""A REDCap data dictionary gives a codebook that reads the project's raw export."""

import numpy as np
import pytest

from safe_tui.data import check_data
from safe_tui.data.codebooks import draft_codebook
from safe_tui.errors import InputError
from safe_tui.study.file import chosen_keys, parse_toml
from tests.data.cohorts import doubts, rows_of

DOWNLOAD = [
    *("Variable / Field Name", "Field Type", "Choices, Calculations, OR Slider Labels"),
    *("Text Validation Type OR Show Slider Number", "Text Validation Min", "Text Validation Max"),
    *("Identifier?", "Field Label", "Form Name"),
]
API = [
    *("field_name", "field_type", "select_choices_or_calculations"),
    *("text_validation_type_or_show_slider_number", "text_validation_min", "text_validation_max"),
    *("identifier", "field_label", "form_name"),
]


def field(name, kind, choices="", validation="", low="", high="", identifier="", label="Asked"):
    return [name, kind, choices, validation, low, high, identifier, label, "visit"]


FIELDS = [
    field("study_no", "text"),
    field("born_in", "text", "", "integer", 1900, 2020, "y"),
    field("mrn", "text", "", "integer"),
    field("seen", "text", "", "date_ymd", "2001-01-01", "today"),
    field("age", "text", "", "integer", 18, 110),
    field("chol", "text", "", "number_1dp", 50, 1000),
    field("pain", "dropdown", "1, Typical | 2, <i>Other</i>, not anginal | x, None"),
    field("smokes", "yesno"),
    field("drugs", "checkbox", "1, Nitrate | B, Beta blocker | -9, Other"),
    field("mood", "slider", "Sad | Glad", "number"),
    field("hint", "descriptive"),
    field("remarks", "notes"),
    field("scan", "file"),
    field("died", "radio", "1, Yes | 2, No | 9, Unknown / Not Reported"),
]


@pytest.fixture
def draft(save):
    def draft(*settings, more=(), header=DOWNLOAD, label="died"):
        return draft_codebook(save([header, *FIELDS, *more]), chosen_keys(None, label, settings))

    return draft


def features(draft):
    return {each.name: each for each in draft.schema.features}


@pytest.mark.parametrize("header", [DOWNLOAD, API])
def test_each_kind_of_field_becomes_the_columns_of_its_export(draft, header):
    drafted = draft(header=header)
    found = features(drafted)
    boxes = ["drugs___1", "drugs___b", "drugs____9"]
    assert list(found) == ["age", "chol", "pain", "smokes", *boxes, "mood"]
    assert (found["age"].centre, found["age"].scale, found["age"].range) == (64, 23, (18, 110))
    assert (found["pain"].categories, found["mood"].range) == (("1", "2", "x"), (0, 100))
    assert list(drafted.schema.classes.items()) == [("No", ("2",)), ("Yes", ("1",))]
    assert drafted.schema.patient == "study_no"
    assert "2, Other , not anginal" in drafted.text and not doubts(drafted)


def test_a_raw_export_is_read_with_no_doubt_and_one_in_other_units_is_doubted(draft, save):
    rng, schema = np.random.default_rng(0), draft().schema
    flags = ["smokes", "drugs___1", "drugs___b", "drugs____9"]
    export = {name: rng.binomial(1, 0.1, 200) for name in flags} | {
        "study_no": np.arange(200),
        "age": rng.normal(60, 10, 200).round(),
        "chol": rng.normal(240, 40, 200).round(1),
        "pain": rng.choice(["1", "2", "x"], 200),
        "mood": rng.integers(1, 100, 200),
        "died": np.resize([1, 2, 2, 2], 200),
    }
    checked = check_data(save(rows_of(export)), schema)
    assert checked.classes == {"No": 150, "Yes": 50} and not doubts(checked)
    in_mmol = export | {"chol": (export["chol"] / 38.7).round(1)}
    assert doubts(check_data(save(rows_of(in_mmol)), schema)) == ["out-of-range"]


def test_a_number_without_limits_stops_the_draft_until_it_has_them_or_is_left_out(draft):
    more = [field("bmi", "calc", "[a]/[b]"), field("births", "text", "", "integer", 0, "[age]")]
    with pytest.raises(InputError, match="no scale, for: bmi, births") as error:
        draft(more=more)
    assert "--set 'data.ranges.bmi=[LOWEST,HIGHEST]'" in error.value.remedy
    found = features(draft("data.ranges.bmi=[10,50]", "data.ignore=births,drugs", more=more))
    assert (found["bmi"].centre, found["bmi"].scale) == (30, 10)
    assert not {"births", "drugs___1"} & found.keys()


def test_an_identifier_that_is_asked_for_is_a_doubt(draft):
    drafted = draft("data.columns=born_in,age")
    assert list(features(drafted)) == ["born_in", "age"] and doubts(drafted) == ["identifiers"]


def test_settings_shape_the_features_as_they_do_for_a_table(draft):
    more = [
        field("stage", "text", "", "integer", 1, 3),
        field("arm", "radio", "train, A | test, B"),
    ]
    settings = "data.categorical=stage", "data.missing.pain=x", "data.subgroup=smokes"
    drafted = draft(*settings, "data.patient=false", more=more)
    found = features(drafted)
    assert (found["stage"].categories, found["pain"].categories) == (("1", "2", "3"), ("1", "2"))
    assert (drafted.schema.split, drafted.schema.patient) == ("arm", None)
    assert not {"arm", "smokes", "study_no"} & found.keys()


def test_a_label_cannot_write_a_key_into_the_codebook(draft):
    drafted = draft(more=[field("odd", "yesno", label='a\n]\nsubgroup = "age"\x1b[2J')])
    assert "subgroup" not in parse_toml(drafted.text, "")["data"] and "\x1b" not in drafted.text


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (field("ward", "radio", "Day | Night"), "line 16: ward has the choice 'Day', with no code"),
        (field("ward", "radio", "1, Day | 1, Night"), "has the code '1' twice"),
        (field("ward", "checkbox"), "ward has no choices"),
        (field("ward", "ratio", "1, Day"), "has the field type 'ratio'"),
        (field("ward", "text", "", "number", 0, "1,500"), "no scale, for: ward"),
    ],
)
def test_a_faulty_field_is_named_unless_it_is_left_out(draft, row, message):
    with pytest.raises(InputError, match=message):
        draft(more=[row])
    assert "ward" not in draft("data.ignore=ward", more=[row]).text


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (None, "does not say which field is the outcome"),
        ("dide", "Did you mean died"),
        ("drugs", "--label drugs___1"),
        ("age", "data.classes"),
    ],
)
def test_a_label_is_never_guessed_by_its_place(draft, label, message):
    with pytest.raises(InputError) as error:
        draft(label=label)
    assert message in f"{error.value.cause} {error.value.remedy}"


def test_a_dictionary_without_its_column_of_identifiers_is_refused(draft):
    with pytest.raises(InputError, match="without the column 'Identifier"):
        draft(header=[name.replace("Identifier?", "Notes") for name in DOWNLOAD])
