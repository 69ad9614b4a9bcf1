import subprocess
import sys

import pytest

from safe_tui.data import draft_schema, load_dataset, load_inputs, read_table, write_table
from safe_tui.errors import InputError
from safe_tui.study.schema import name_key
from tests.data.samples import FORMS, number, patients, schema_of, text, xlsx


@pytest.mark.parametrize("form", FORMS)
def test_a_table_gives_the_same_arrays_however_it_is_saved(form, save, tmp_path):
    clean, other = save(patients()), save(FORMS[form](patients()))
    schema = draft_schema(clean, {}).schema
    expected = load_dataset(clean, schema)
    assert expected.inputs.shape == (40, 13)
    assert load_dataset(other, schema).digest(b"") == expected.digest(b"")
    assert load_inputs(other, schema).inputs.tobytes() == expected.inputs.tobytes()

    table = read_table(other)
    write_table(tmp_path / "again.csv", table.header, table.rows)
    assert load_dataset(tmp_path / "again.csv", schema).digest(b"") == expected.digest(b"")


@pytest.mark.parametrize("form", FORMS)
def test_a_table_gives_the_same_draft_however_it_is_saved(form, save):
    def gist(content):
        features = draft_schema(save(content), {}).schema.features
        return {name_key(f.name): (f.width, getattr(f, "centre", None)) for f in features}

    assert gist(FORMS[form](patients())) == gist(patients())


def test_files_of_two_locales_keep_their_numbers_when_pooled(save, tmp_path):
    german = read_table(save("y;x\n0;1,234\n1;0,5\n0;2.500\n"))
    english = read_table(save('X,Y\n"1,234",0\n0.5,1\n2.500,0\n'))
    rows = [[row[t.column("x")], row[t.column("y")]] for t in (german, english) for row in t.rows]
    write_table(tmp_path / "pooled.csv", ["x", "y"], rows)
    pooled = load_dataset(tmp_path / "pooled.csv", schema_of(number("x", scale=1000)))
    assert pooled.inputs[:, 0] * 1000 == pytest.approx([1.234, 0.5, 2500, 1234, 0.5, 2.5])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "a header but no rows"),
        ("63,1\n67,0\n", "no header: line 1"),
        ("just some words\n", "holds no table"),
        ("x,y\n1,0\nabout 3,1\n", "line 3, column 'x': 'about 3' is not a number"),
        ("x,y\n1,0\ninf,1\n", "line 3, column 'x': 'inf'"),
        ('n,x,y\n"a\nb",1,0\nc,<5,1\n', "line 4, column 'x': '<5'"),
        ("x,y\n1,0\n1,5,1\n", "line 3 has 3 cells, but the header on line 1 has 2"),
        ("x,y\n1,0\n2,1,\n", "line 3 has 3 cells, but line 2 has 2"),
        ("n,x,y\na,1,0\n1,1\n", "line 3 has 2 cells"),
        ('x,y\n1,0\n"2,1\n3,0\n', "line 3: a quoted cell does not end"),
        ("x,y\n1,0\n2\0,1\n", "line 3 holds a NUL"),
        ("x,X ,y\n1,2,0\n", "'x' as columns 1 and 2"),
        ("xx,y\n1,0\n", "no column 'x'. If 'xx' is 'x'"),
        ("x,y\n1,well\n", "No row .* has a label of the study.*'well'"),
        (b"\x1f\x8b\x08broken", "damaged gzip"),
        (b"PK\x03\x04broken", "not a readable xlsx"),
        (b"PAR1brokenPAR1", "not a readable Parquet"),
        (b"\xd0\xcf\x11\xe0", "old Excel workbook"),
        (b"\x81\x8d\x90" * 9, "is not xlsx, Parquet, or text"),
        (xlsx([["x", "y"], ["1", "0"]], [["y", "x"], ["1", "0"]]), "on several sheets"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_an_unusable_file_is_refused_with_its_cause(content, message, save):
    with pytest.raises(InputError, match=message):
        load_dataset(save(content), schema_of(number("x")))


def test_a_folder_or_an_absent_file_is_refused(tmp_path):
    for path in (tmp_path, tmp_path / "absent.csv"):
        with pytest.raises(InputError, match="Cannot read"):
            read_table(path)


def test_a_bad_cell_cannot_drive_the_terminal(save):
    with pytest.raises(InputError) as refusal:
        load_dataset(save("x,y\n\x1b[2J,0\n"), schema_of(number("x")))
    assert "[2J" in str(refusal.value)
    assert str(refusal.value).isprintable()


def test_total_is_a_patient_where_it_is_a_category(save):
    rows = [["surgery", "y"], ["total", "1"], ["partial", "0"], ["total", "0"]]
    assert read_table(save(text(rows))).rows == rows[1:]


def test_a_small_csv_file_loads_no_heavy_reader(save):
    script = (
        "import sys, pathlib; from safe_tui.data import *; path = pathlib.Path(sys.argv[1]);"
        "load_dataset(path, draft_schema(path, {}).schema); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, save(patients())], text=True)
    assert not {"pyarrow", "openpyxl", "pandas", "torch", "sklearn"} & set(loaded.split())
