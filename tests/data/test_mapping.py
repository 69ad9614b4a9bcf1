"""A site's own names and codes, read through its mapping."""

import itertools
import tomllib

import numpy as np
import pyreadstat
import pytest
import tomlkit
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from polars import DataFrame

from safe_tui.data import check_data, draft_schema, load_dataset, load_inputs, write_table
from safe_tui.data.mapping.entries import NO_MAPPING
from safe_tui.data.mapping.file import read_mapping
from safe_tui.data.mapping.own_columns import read_own_columns
from safe_tui.data.mapping.suggesting import suggest
from safe_tui.data.mapping.vocabulary import fingerprint, study_columns
from safe_tui.data.mapping.writing import toml_lines
from safe_tui.errors import InputError
from tests.data.cohorts import cohort, normal, one_of, rows_of
from tests.data.samples import FORMS, category, number, patients, schema_of
from tests.imaging import samples as imaging

SCHEMA = schema_of(
    number("age", 60, 11),
    number("smoker", 0.4, 0.5),
    category("sex", "female", "male"),
    category("stage", 1, 2, 3),
    patient="mrn",
    split="part",
)
CODES = {
    "smoker": ["0", "1", ""],
    "sex": ["female", "male", ""],
    "stage": ["1", "2", "3", ""],
    "y": ["0", "1"],
    "part": ["train", "test"],
}
CLEAN = {name: list(itertools.islice(itertools.cycle(own), 24)) for name, own in CODES.items()}
CLEAN |= {"age": ["", *map(str, range(50, 73))], "mrn": [f"p{n}" for n in range(24)]}


@pytest.fixture
def mapping_of(tmp_path):
    def read(keys, schema=SCHEMA):
        text = keys if isinstance(keys, str) else tomlkit.dumps(keys)
        file = tmp_path / "mapping.toml"
        file.write_text(f'written_for = "{fingerprint(schema)}"\n{text}', "utf-8")
        return read_mapping(file, schema)

    return read


def recoded(table, columns=None, codes=None):
    """The export that this mapping turns into `table`."""
    names = {name: own for own, name in (columns or {}).items()}
    back = {name: {b: a for a, b in own.items()} for name, own in (codes or {}).items()}
    return {
        names.get(name, name): [back.get(name, {}).get(cell, cell) for cell in cells]
        for name, cells in table.items()
    }


def facts(data):
    return data.digest(b""), data.is_test.tolist()


@settings(max_examples=60, deadline=None, derandomize=True, suppress_health_check=[*HealthCheck])
@given(st.data())
def test_any_renaming_and_recoding_reads_as_the_clean_file(save, mapping_of, data):
    # The study's own words are among the choices, so that names and codes also swap.
    names = data.draw(st.permutations([*CLEAN, "Größe [cm]", "a.b", 'say "x"', "V1", "=A1"]))
    words = ["0", "1", "2", "3", "-9", "0.5", "male", "female", "test", "train", "ü", "NA", ""]
    columns = dict(zip(names, CLEAN, strict=False))
    codes = {
        name: dict(zip(data.draw(st.permutations(words)), own, strict=False))
        for name, own in CODES.items()
    }
    codes["age"] = {data.draw(st.sampled_from(["-9", "999", "k.A."])): ""}
    mapping = mapping_of({"columns": columns, "codes": codes})
    own, clean = save(rows_of(recoded(CLEAN, columns, codes))), save(rows_of(CLEAN))
    assert facts(load_dataset(own, SCHEMA, mapping=mapping)) == facts(load_dataset(clean, SCHEMA))
    assert np.array_equal(
        load_inputs(own, SCHEMA, mapping).inputs, load_inputs(clean, SCHEMA).inputs
    )


@pytest.mark.parametrize(
    "form", ["xlsx with titles", "Parquet", "Windows-1252", "upper case", "63.0", "two header rows"]
)
def test_a_mapping_holds_however_the_export_is_saved(form, save, mapping_of):
    clean = save(rows := patients())
    schema = draft_schema(clean, {}).schema
    columns = {"Alter": "age", "Kreatinin": "creatinine", "Raucher": "smoker", "Ende": "outcome"}
    codes = {"smoker": {"1": "no", "2": "yes"}, "outcome": {"A": "well", "B": "ill"}}
    codes["age"] = {"999": ""}
    own = recoded({name: cells for name, *cells in zip(*rows, strict=True)}, columns, codes)
    mapping = mapping_of({"columns": columns, "codes": codes}, schema)
    found = load_dataset(save(FORMS[form](rows_of(own))), schema, mapping=mapping)
    assert found.digest(b"") == load_dataset(clean, schema).digest(b"")


@pytest.mark.parametrize("entries", [{"late": "3", "early": "1"}, {"1": "3", "2": "1"}])
def test_of_a_labelled_column_the_side_that_is_mapped_is_read(entries, tmp_path, mapping_of):
    schema, file = schema_of(category("stage", 1, 2, 3)), tmp_path / "own.sav"
    labels = {"stage": {1: "late", 2: "early"}}
    pyreadstat.write_sav(
        DataFrame({"stage": [1, 2], "y": [0, 1]}), file, variable_value_labels=labels
    )
    found = load_dataset(file, schema, mapping=mapping_of({"codes": {"stage": entries}}, schema))
    assert found.inputs.argmax(axis=1).tolist() == [2, 0]


def test_a_column_with_the_studys_name_gives_way_to_the_one_that_is_mapped(save, mapping_of):
    own = save(rows_of(CLEAN | {"years": CLEAN["age"], "age": ["old"] * 24}))
    found = load_dataset(own, SCHEMA, mapping=mapping_of('columns.years = "age"'))
    assert facts(found) == facts(load_dataset(save(rows_of(CLEAN)), SCHEMA))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('columns.x = "agee"', "no column 'agee'. Did you mean 'age'"),
        ('columns.age = "Alter"', "name goes on the left"),
        ('columns = {a = "age", b = "AGE"}', "both 'a' and 'b' are mapped to 'age'"),
        ('columns = {a = "age", A = "sex"}', "'A' is listed twice"),
        ('columns.Alter = "age"', "from the column 'Alter', which .* lacks"),
        ('columns.Nr = "mrn"', "from the column 'Nr', which .* lacks"),
        ('codes.Geschlecht.M = "male"', "no column 'Geschlecht'"),
        ('codes.sex.M = "mael"', "no code of the study's 'sex'. The study has 'female', 'male'"),
        ('codes.sex.M = "?"', "no code of the study's"),
        ('codes.age.old = "..."', "The study has numbers"),
        ('codes.part.val = ""', "The study has 'train', 'test'"),
        ('codes.sex = {m = "male", M = "female"}', "has two meanings"),
        ('codes.mrn.p1 = "p2"', "cannot be mapped"),
        ('codes.age.99.9 = ""', "quotes around"),
        ("codes.stage.3 = 2", "has its own '2' there too"),
        ('codes.sex.male = "female"', "has its own 'female' there too"),
        ('Alter = "age"', "no part of a mapping"),
        ("columns = 3", "not a section"),
        ("[columns", "not valid TOML"),
    ],
)
def test_a_slip_is_named(text, message, save, mapping_of):
    with pytest.raises(InputError, match=message):
        load_dataset(save(rows_of(CLEAN)), SCHEMA, mapping=mapping_of(text))


def test_a_mapping_serves_only_the_study_that_it_was_written_for(mapping_of, tmp_path):
    file = mapping_of("codes.smoker.J = 1").file
    opposite = SCHEMA.model_dump()
    opposite["features"][1]["centre"] = 0.6
    with pytest.raises(InputError, match="written for another study"):
        read_mapping(file, type(SCHEMA).model_validate(opposite))
    file.write_text("codes.smoker.J = 1")
    # Sites' files hold this figure, so a release may not change it.
    with pytest.raises(InputError, match='written_for = "f683b09e1ca9"'):
        read_mapping(file, SCHEMA)


@pytest.mark.parametrize("is_as_exported", [True, False])
def test_the_rows_that_a_site_gave_are_found_in_either_spelling(is_as_exported, save, mapping_of):
    schema = SCHEMA.model_copy(update={"patient": None})
    codes = {"stage": {"3": "1", "1": "3"}}  # so that both spellings can be read both ways
    own = rows_of(recoded(CLEAN, codes=codes))
    gave = save((own if is_as_exported else rows_of(CLEAN))[:7])
    mapping = mapping_of({"codes": codes}, schema)
    assert check_data(save(own), schema, gave=gave, mapping=mapping).rows == 18


def test_class_folders_and_lists_of_images_are_mapped(tmp_path, mapping_of):
    schema = imaging.schema_of(patient="mrn")
    folder = imaging.write_folders(tmp_path / "scans", *imaging.scans(6))
    clean = load_dataset(folder, schema)
    (folder / "healthy").rename(folder / "a")
    (folder / "lesion").rename(folder / "b")
    columns = {"Datei": "path", "Befund": "label", "Nr": "mrn"}
    mapping = mapping_of(
        {"columns": columns, "codes": {"label": {"a": "healthy", "b": "lesion"}}}, schema
    )
    rows = [[f, f.parent.name, f"p{f.stem}", f] for f in sorted(folder.glob("*/*"))]
    write_table(listed := tmp_path / "list.csv", [*columns, "Kopie"], rows)
    for own in folder, listed:
        assert load_dataset(own, schema, mapping=mapping).digest(b"") == clean.digest(b"")
    write_table(listed, ["Datei", "Kopie"], [[row[0]] * 2 for row in rows])
    assert len(load_inputs(listed, schema, mapping).inputs) == 6


def suggested(file, schema):
    """The entries that saving it would apply, and its text."""
    found = suggest(read_own_columns(file, schema, NO_MAPPING), study_columns(schema), NO_MAPPING)
    keys = tomllib.loads(text := "\n".join(toml_lines(found, schema)))
    return keys.get("columns", {}), {a: b for a, b in keys.get("codes", {}).items() if b}, text


def test_the_suggestion_for_a_plain_case_reads_as_the_clean_file(save, mapping_of):
    extra = {
        "bp_systolic": normal(130, 15),
        "cholesterol": normal(5, 1),
        "smoker": one_of("0", "1"),
    }
    table = cohort(0, sex=one_of("male", "female"), outcome=one_of("well", "ill"), **extra)
    schema = draft_schema(clean := save(rows_of(table)), {"label": "outcome"}).schema
    columns = {"Systolic BP (mmHg)": "bp_systolic", "CHOL": "cholesterol", "\x1b[2J": "sex"}
    columns |= {"Alter": "age", "Puls": "pulse"}
    codes = {"sex": {"M": "male", "F": "female"}, "smoker": {"ja": "1", "nein": "0"}}
    own = save(rows_of(recoded(table, columns, codes)))
    *entries, text = suggested(own, schema)
    assert entries == [columns, codes]
    assert "\x1b" not in text
    mapping = mapping_of(text.replace("written_for", "#"), schema)
    assert load_dataset(own, schema, mapping=mapping).digest(b"") == load_dataset(
        clean, schema
    ).digest(b"")


@pytest.mark.parametrize(
    ("study", "own"),
    [
        ("ldl cholesterol", ["hdl cholesterol"]),
        ("bp1", ["bp2"]),
        ("age", ["age at death"]),
        ("pulse", ["x7"]),
        ("sbp", ["sitting blood pressure", "standing blood pressure"]),
    ],
)
def test_a_name_that_could_be_another_columns_is_not_guessed(study, own, save):
    table = cohort(0, **dict.fromkeys(own, normal(60, 11)))
    file = save(rows_of({name: table[name] for name in own} | {"y": table["outcome"]}))
    columns, _, text = suggested(file, schema_of(number(study, 60, 11)))
    assert columns == {}
    assert f'# "{own[0]}" = "{study}"' in text


@pytest.mark.parametrize(
    ("feature", "own"),
    [
        (category("x", "male", "female"), ["1", "2"]),
        (category("x", "male", "female"), ["H", "M"]),
        (category("x", "typical", "severe"), ["atypical", "severe"]),
        (category("x", "I", "II"), ["IV", "II"]),
        (category("x", "mild", "moderate"), ["M", "mild"]),
        (category("x", "normal", "raised"), ["no", "raised"]),
        (number("x", 0.5, 0.5), ["M", "F"]),
        (number("x", 0.5, 0.5), ["2", "1"]),
    ],
)
def test_a_code_that_could_mean_something_else_is_left_open(feature, own, save):
    file = save(rows_of({"x": own * 10, "y": [0, 1] * 10}))
    _, codes, text = suggested(file, schema_of(feature))
    assert codes == {}
    assert f'# "{own[0]}" = ' in text


def test_a_column_that_is_all_zeros_gets_the_hint_that_zero_is_missing(save):
    file = save(rows_of({"chol": [0] * 20, "y": [0, 1] * 10}))
    _, codes, text = suggested(file, schema_of(number("chol", 247, 52)))
    assert codes == {} and '# "0" = ""' in text


def test_a_missing_column_is_looked_for_among_the_files_own_names(save, mapping_of):
    own = recoded(CLEAN, {"Alter": "age", "Q": "stage"})
    with pytest.raises(InputError, match="no column 'stage'") as error:
        load_dataset(save(rows_of(own)), SCHEMA, mapping=mapping_of('columns.Alter = "age"'))
    assert "Alter" in error.value.remedy


def test_the_findings_say_how_each_name_and_code_is_read(save, mapping_of):
    keys = {"columns": {"Alter": "age"}, "codes": {"smoker": {"J": "1", "N": "0", "U": ""}}}
    found = check_data(save(rows_of(recoded(CLEAN, **keys))), SCHEMA, mapping=mapping_of(keys))
    assert [each.cause for each in found.findings if each.name == "mapping"] == [
        "mapping.toml reads the column 'Alter' as 'age'.",
        "mapping.toml reads 'J' as '1', 'N' as '0', 'U' as missing in smoker.",
    ]


def test_the_suggestion_says_what_the_study_knows_of_its_codes(save, mapping_of):
    classes = {"well": ("0",), "ill": ("1", "2")}
    schema = schema_of(number("x", 0.68, 0.5)).model_copy(update={"classes": classes})
    *_, text = suggested(save(rows_of({"x": ["m", "w"] * 9, "y": ["a", "b"] * 9})), schema)
    assert "0, 1, with a mean of about 0.68" in text and "0 (well), 1 (ill), 2 (ill)" in text
    assert mapping_of('codes.y.a = "ill"', schema).codes == {"y": {"a": "1"}}
