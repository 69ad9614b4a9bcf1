import random
import re
import struct
import sys

import polars
import pyreadstat
import pytest

from safe_tui.data import draft_schema, load_dataset, read_table
from safe_tui.data.tables import limits, stats
from safe_tui.data.tables.source import TableSource
from safe_tui.errors import InputError
from tests.data.samples import patients, typed, zipped

KINDS = ["sav", "dta", "xport", "por"]


@pytest.fixture
def write(tmp_path):
    def to_file(kind, columns, **options):
        path = tmp_path / f"table-{len(list(tmp_path.iterdir()))}"
        getattr(pyreadstat, f"write_{kind}")(polars.DataFrame(columns), path, **options)
        return path

    return to_file


def columns_of(path):
    rows = [cells for _, cells in TableSource(path).rows()]
    return list(map(list, zip(*rows, strict=True)))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("sav", {}),
        ("sav", {"compress": True}),
        ("sav", {"row_compress": True}),
        ("dta", {}),
        ("dta", {"version": 14}),
        ("xport", {}),
    ],
)
def test_a_file_of_spss_stata_or_sas_is_read_as_its_csv_is(kind, options, write, save):
    rows = patients(250)
    schema = draft_schema(save(rows), {}).schema
    columns = {name: list(map(typed, cells)) for name, *cells in zip(*rows, strict=True)}
    path = write(kind, columns, **options)
    expected = load_dataset(save(rows), schema).digest(b"")
    assert load_dataset(path, schema).digest(b"") == expected
    assert load_dataset(save(zipped({"site": path.read_bytes()})), schema).digest(b"") == expected


def test_an_old_stata_file_is_read(write):
    assert columns_of(write("dta", {"x": [1.5], "y": ["a"]}, version=11)) == [["1.5"], ["a"]]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [1, 7, 8, 17, 40])
def test_every_row_comes_once_however_the_file_is_divided(kind, count, write, monkeypatch):
    monkeypatch.setattr(stats, "_FIRST_ROWS", 7)
    monkeypatch.setattr(stats, "_CELLS", 30)
    chance = random.Random(count)
    columns = {
        "N": list(range(count)),
        "X": [chance.choice([-2.5, 0.25, 1e6, None]) for _ in range(count - 1)] + [0.5],
        "Y": chance.choices(["", "F", "a b"], k=count),
    }
    expected = [
        ["" if cell is None else str(cell).removesuffix(".0") for cell in column]
        for column in columns.values()
    ]
    assert columns_of(write(kind, columns)) == expected


def test_the_missing_values_that_an_spss_file_declares_are_empty(write):
    columns = {"mm": [24.0, 998.0, 999.0, -1.0], "ward": ["A", "X", "B", "A"], "y": [0, 1, 0, 1]}
    declared = {"mm": [{"lo": 998, "hi": 999}, -1], "ward": ["X"]}
    path = write("sav", columns, missing_ranges=declared)
    assert columns_of(path)[:2] == [["24", "", "", ""], ["A", "", "B", "A"]]


def test_the_tagged_missing_values_of_stata_and_sas_are_empty(write, save):
    columns = {"x": [24.0, 77.0], "y": [0.5, 1.5]}
    stata = write("dta", columns).read_bytes()
    sas = write("xport", columns).read_bytes()
    for data, number, tagged in (
        (stata, struct.pack("<d", 77), struct.pack("<Q", 0x7FE0010000000000)),  # .a
        (sas, b"\x42\x4d" + bytes(6), b"A" + bytes(7)),  # .A
    ):
        assert data.count(number) == 1
        assert columns_of(save(data.replace(number, tagged))) == [["24", ""], ["0.5", "1.5"]]


def test_a_stata_float_has_the_digits_that_were_typed(write, save):
    data = write("dta", {"x": polars.Series([77], dtype=polars.Int32), "y": ["a"]}).read_bytes()
    long, single = b"<variable_types>\xf8\xff", b"<variable_types>\xf7\xff"
    assert long in data
    data = data.replace(long, single).replace(struct.pack("<i", 77), struct.pack("<f", 2.3))
    assert columns_of(save(data)) == [["2.3"], ["a"]]


@pytest.mark.parametrize(
    ("kind", "shown_as", "value", "text"),
    [
        ("sav", "EDATE10", 13_797_388_800, "2020-01-03"),
        ("sav", "MOYR8", 13_797_216_000, "2020-01-01"),
        ("dta", "%td", 21_917, "2020-01-03"),
        ("dta", "%tdDD/NN/CCYY", 21_917, "2020-01-03"),
        ("dta", "%tcCCYY-NN-DD_HH:MM", 1_893_632_400_000, "2020-01-03 01:00:00"),
        ("dta", "%tw", 3121, "2020-01-08"),
        ("dta", "%tm", 722, "2020-03-01"),
        ("dta", "%tq", 241, "2020-04-01"),
        ("dta", "%ty", 2020, "2020"),
        ("xport", "DATE9.", 21_917, "2020-01-03"),
        ("xport", "MONYY7.", 21_915, "2020-01-01"),
    ],
)
def test_a_date_is_a_date_and_not_a_count_of_days(kind, shown_as, value, text, write):
    path = write(kind, {"seen": [float(value)], "y": [1]}, variable_format={"seen": shown_as})
    assert columns_of(path)[0] == [text]


@pytest.mark.parametrize("kind", ["sav", "dta"])
@pytest.mark.parametrize(
    ("listed", "cells", "notice"),
    [
        ((), ["0", "1", "Unknown", "5"], "as codes.*as missing.*pain 9"),
        (("0", "1", "9"), ["0", "1", "9", "5"], "as codes"),
        (("none", "mild"), ["None", "Mild", "Unknown", "5"], "by their value labels"),
    ],
)
def test_a_labelled_column_is_spelled_as_the_study_spells_it(kind, listed, cells, notice, write):
    labels = {"pain": {0: "None", 1: "Mild", 9: "Unknown"}}
    path = write(kind, {"pain": [0, 1, 9, 5], "y": [0, 1, 0, 1]}, variable_value_labels=labels)
    source = TableSource(path, ["pain", "y"])
    (block,) = source.blocks({0: listed})
    assert list(block.columns[0].texts()) == cells
    assert re.search(notice, " ".join(each.text for each in source.findings))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("limit", "value"), [("MAX_ROWS", 99), ("MAX_BYTES", 10_000)])
def test_a_file_past_a_limit_is_refused(kind, limit, value, write, monkeypatch):
    options = {"compress": True} if kind == "sav" else {}
    path = write(kind, {"X": ["a" * 200] * 100, "Y": [1] * 100}, **options)
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=f"more than {value:,}"):
        read_table(path)


@pytest.mark.parametrize(("kind", "program"), [("sav", "SPSS"), ("dta", "Stata"), ("xport", "SAS")])
def test_a_file_that_was_cut_short_is_refused(kind, program, write, save):
    data = write(kind, {"x": list(range(500)), "y": [1] * 500}).read_bytes()
    with pytest.raises(InputError, match=f"not a readable {program} file"):
        read_table(save(data[: len(data) - 1001]))


def test_without_the_extra_the_format_is_named_with_the_command_that_installs_it(
    write, monkeypatch
):
    path = write("sav", {"x": [1], "y": [1]})
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r"SPSS.*pip install 'safe-tui\[stats\]'"):
        read_table(path)


def test_a_sas_file_of_two_data_sets_is_refused(write, save):
    data = write("xport", {"x": [1, 2], "y": [1, 0]}).read_bytes()
    with pytest.raises(InputError, match="several SAS data sets"):
        read_table(save(data + data[240:]))
