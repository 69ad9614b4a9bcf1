import datetime
import decimal
import gzip
import random
import tracemalloc
import uuid

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

from safe_tui.data import draft_schema, load_dataset, load_inputs, read_table
from safe_tui.data.tables import arrow, delimited, limits
from safe_tui.errors import InputError
from tests.data.samples import FORMS, number, parquet, patients, schema_of, text, xlsx, zipped


@pytest.fixture
def both_paths(monkeypatch):
    """Reads a file plainly, and then as if it were large. Also counts the blocks split."""
    blocks = []
    split = arrow.split
    monkeypatch.setattr(arrow, "split", lambda *given: blocks.append(split(*given)) or blocks[-1])

    def outcome(path, schema):
        try:
            labelled, every = load_dataset(path, schema), load_inputs(path, schema)
        except InputError as error:
            return str(error)
        return labelled.digest(b""), labelled.findings, every.inputs.tobytes(), every.places

    def read(path, schema):
        plain = outcome(path, schema)
        with monkeypatch.context() as patch:
            patch.setattr(delimited, "_LARGE", 0)
            patch.setattr(delimited, "_FIRST_CHUNK", 1000)
            patch.setattr(delimited, "_CHUNK", 1500)
            return plain, outcome(path, schema), sum(block is not None for block in blocks)

    return read


def test_the_fast_path_gives_what_the_plain_one_does_for_every_form(both_paths, save):
    schema = draft_schema(save(patients()), {}).schema
    for form in FORMS:
        if not form.startswith(("xlsx", "Parquet")):
            plain, fast, blocks = both_paths(save(FORMS[form](patients(100))), schema)
            assert fast == plain, form
            assert len(plain[3]) == 100
    assert blocks > 100


def test_the_fast_path_agrees_with_the_plain_one_on_damaged_files(both_paths, save):
    schema = draft_schema(save(patients()), {}).schema
    clean = text(patients(100))
    header = clean[: clean.index("\n")]
    bits = ['"', '""', ",", "\n", "\r", " ", "\x1c", "\xa0", "x", ".", "\n,,,,,\n", f"\n{header}\n"]
    chance = random.Random(0)
    places = [at for at in range(2500, len(clean)) if clean[at - 1] == "\n"]
    refused = 0
    for _ in range(40):
        at = chance.choice(places) + chance.choice([0, -1, chance.randint(0, 30)])
        damaged = clean[:at] + chance.choice(bits) + clean[at:]
        plain, fast, _ = both_paths(save(damaged), schema)
        assert fast == plain, damaged[at - 50 : at + 50]
        refused += isinstance(plain, str)
    assert 5 < refused < 35


def test_a_parquet_file_of_several_blocks_equals_its_csv(save):
    chance = np.random.default_rng(0)
    wide = [[f"x{at}" for at in range(200)], *chance.normal(9, 3, (30, 200)).round(3).astype(str)]
    rows = [[*map(str, wide[at and 1 + at % 30]), *row] for at, row in enumerate(patients(1050))]
    schema = draft_schema(save(rows[:40]), {"columns": "x0,x1,age,creatinine,ward"}).schema
    narrow = [row[:2] + row[200:] for row in rows]
    expected = load_dataset(save(narrow), schema).digest(b"")
    for floats in ("float32", "float64"):
        assert load_dataset(save(parquet(rows, floats)), schema).digest(b"") == expected


@pytest.mark.parametrize(
    ("limit", "value", "form", "unit"),
    [
        ("MAX_BYTES", 500, text, "bytes"),
        ("MAX_ROWS", 39, text, "rows"),
        ("MAX_ROWS", 39, parquet, "rows"),
        ("MAX_CELLS", 199, text, "cells"),
        ("MAX_INPUTS", 519, text, "model inputs"),
        ("MAX_LINE_LENGTH", 30, text, "characters"),
        ("MAX_WORKBOOK_BYTES", 9000, xlsx, "bytes once unpacked"),
    ],
)
def test_a_table_past_a_limit_is_refused(limit, value, form, unit, save, monkeypatch):
    schema = draft_schema(save(patients()), {}).schema
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=f"more than {value:,} {unit}"):
        load_dataset(save(form(patients())), schema)


def test_too_many_columns_are_refused(save):
    with pytest.raises(InputError, match="more than 5,000 columns"):
        read_table(save([[f"x{at}" for at in range(5001)], ["1"] * 5001]))


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: zipped({"site.csv": data})])
def test_a_file_that_unpacks_past_the_limit_is_refused_before_memory_is_spent(
    pack, save, monkeypatch
):
    monkeypatch.setattr(limits, "MAX_BYTES", 20_000_000)
    packed = save(pack(b"1,2\n" * 6_000_000))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="bytes once unpacked"):
            read_table(packed)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


def test_one_long_string_in_every_row_of_a_parquet_file_is_refused(save, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 1_000_000)
    with pytest.raises(InputError, match="bytes once unpacked"):
        read_table(save(parquet([["x", "y"], *[["a" * 10_000, "1"]] * 200])))


def test_a_parquet_column_of_any_type_reads_as_text(tmp_path):
    columns = {
        "dose": [decimal.Decimal("1.250")],
        "flag": [True],
        "day": [datetime.date(2024, 1, 2)],
        "seen": [datetime.datetime(2024, 1, 2, tzinfo=datetime.UTC)],
        "stay": [datetime.timedelta(days=1)],
        "blob": [b"\xff"],
        "scan": pyarrow.array([b"\xff"], pyarrow.large_binary()),
        "key": [uuid.UUID(int=1)],
        "codes": [[1, 2]],
        "address": [{"city": "Bern", "zip": 3000}],
        "nothing": [None],
        "half": np.float16([0.5]),
        "grade": pyarrow.array([3]).dictionary_encode(),
        "ward": pyarrow.array(["A"], pyarrow.large_string()).dictionary_encode(),
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "odd.parquet")
    table = read_table(tmp_path / "odd.parquet")
    (row,) = table.rows
    assert table.header == tuple(columns)
    assert row[:3] + row[-4:] == ["1.25", "true", "2024-01-02", "", "0.5", "3", "A"]


def test_the_index_that_pandas_saves_is_neither_the_label_nor_a_feature(tmp_path):
    columns = {"age": [61, 70] * 20, "died": [0, 0, 1, 1] * 10, "__index_level_0__": [3, 4] * 20}
    about = {"pandas": '{"index_columns": ["__index_level_0__"]}'}
    pyarrow.parquet.write_table(pyarrow.table(columns, metadata=about), tmp_path / "frame")
    schema = draft_schema(tmp_path / "frame", {}).schema
    assert (schema.label, [each.name for each in schema.features]) == ("died", ["age"])
    stored = schema_of(number("__index_level_0__"), label="died")
    assert load_dataset(tmp_path / "frame", stored).inputs[0, 0] == 3


def test_a_zip_file_with_a_second_table_under_any_name_is_refused(save):
    with pytest.raises(InputError, match="should hold one table"):
        read_table(save(zipped({"part1.csv": text(patients()), "part2.txt": text(patients())})))


@pytest.mark.parametrize("form", ["decimal commas", "thousands points", "missing as NA"])
def test_the_fast_path_reads_numbers_and_times_past_a_stretch_with_none(both_paths, save, form):
    rows = patients(300)
    for row in rows[60:180]:
        row[2] = row[5] = ""
    rows[200][1] = ""
    timed = {"label": "outcome", "classes": ["well", "ill"], "time": "platelets", "horizons": 1e5}
    amount = {"label": "creatinine", "classes": {}, "label_centre": 2, "label_scale": 1}
    for keys in timed, amount:
        schema = schema_of(number("age", 60, 6), **keys)
        plain, fast, blocks = both_paths(save(FORMS[form](rows)), schema)
        assert fast == plain and len(plain[3]) == 300 and blocks
