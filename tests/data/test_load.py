import hashlib
import random
import struct

import numpy as np
import pytest

from safe_tui.data import check_table, load_dataset, load_inputs
from safe_tui.errors import InputError
from tests.data.samples import category, number, schema_of


def test_inputs_equal_a_cell_by_cell_encoding(save):
    chance = random.Random(0)
    schema = schema_of(number("x", 50, 7, range=[1, 120], missing=[99]), category("c", "b", "a"))
    rows, expected = [["c", "y", "x"]], []
    for _ in range(1500):
        x = chance.choice([None, 99, 50, round(chance.uniform(-20, 150), 2)])
        c = chance.choice(["a", "b", "", "other"])
        rows.append([c, "1", "" if x is None else x])
        absent = x is None or x == 99 or not 1 <= x <= 120
        scaled = 0 if absent else max(-5, min(5, (x - 50) / 7))
        expected.append([scaled, absent, c == "b", c == "a", c == ""])
    assert load_dataset(save(rows), schema).inputs.tobytes() == np.float32(expected).tobytes()


def test_rows_without_a_label_of_the_study_are_left_out_and_counted(save):
    path = save("x,y\n1,0\nbad,\n3,9\n4,1.0\n5,?\n")
    dataset = load_dataset(path, schema_of(number("x")))
    assert dataset.labels.tolist() == [0, 1]
    assert dataset.inputs[:, 0].tolist() == [1, 4]
    assert [(each.name, each.cause, each.lines) for each in dataset.findings[:2]] == [
        ("no-label", "2 rows left out with no label.", ()),
        ("unknown-labels", "1 of 5 rows left out with a label that is in no class: '9' (1).", (4,)),
    ]


def test_prediction_needs_no_label_and_keeps_every_row_with_its_line(save):
    rows = load_inputs(save("Title\n\nx,z\n1,a\n\n?,b\n"), schema_of(number("x")))
    assert rows.inputs.tolist() == [[1, 0], [0, 1]]
    assert rows.places == [4, 6]


def test_the_study_decides_whether_na_is_a_category(save):
    path = save("c,y\nNA,0\n")
    assert load_dataset(path, schema_of(category("c", "EU", "NA"))).inputs.tolist() == [[0, 1, 0]]
    assert load_dataset(path, schema_of(category("c", "EU", "AS"))).inputs.tolist() == [[0, 0, 1]]


def test_other_words_for_yes_and_no_match(save):
    dataset = load_dataset(save("c,y\nTRUE,0\nNo.,0\n"), schema_of(category("c", "N", "Y")))
    assert dataset.inputs.tolist() == [[0, 1, 0], [1, 0, 0]]


def test_only_the_test_set_needs_the_subgroup_and_the_ignored_columns(save):
    path = save("x,y\n1,0\n")
    for schema in (schema_of(number("x"), subgroup="g"), schema_of(number("x"), ignore="g")):
        assert load_dataset(path, schema).groups is None
        with pytest.raises(InputError, match="no column 'g'"):
            load_dataset(path, schema, is_test_set=True)


def test_the_digest_has_the_documented_framing(save):
    schema = schema_of(number("x"), subgroup="g")
    dataset = load_dataset(save("x,g,y\n2,F,1\n-0,f ,0\n?,,0\n"), schema, is_test_set=True)
    assert dataset.groups.tolist() == ["F", "F", "(missing)"]
    parts = [
        b"safe dataset v1",
        b"salt",
        struct.pack("<2Q", 3, 2),
        struct.pack("<6f", 2, 0, 0, 0, 0, 1),
        struct.pack("<3q", 1, 0, 0),
        b"f\nf\n(missing)\n",
    ]
    framed = b"".join(struct.pack("<Q", len(part)) + part for part in parts)
    assert dataset.digest(b"salt") == hashlib.sha256(framed).hexdigest()


def test_the_report_gives_rows_balance_gaps_and_unknown_categories(save):
    schema = schema_of(number("x", range=[0, 9], missing=["ND"]), category("c", "a"))
    report = check_table(save("x,c,y\n1,a,0\nnd,b,1\n12,b,1\n2,,1\n1,a,\n"), schema)
    assert report.summary() == [
        "Rows: 4 usable, 1 left out",
        "Classes: 1 negative (0), 3 positives (1)",
        "Missing: x 50%, c 25%",
    ]
    assert [each.shown(["out-of-range"]) for each in report.findings] == [
        "Notice (no-label): 1 row left out with no label.",
        "Allowed (out-of-range): x is outside 0 to 9 in 1 of 4 rows, which count as missing; the "
        "first is 12. See line 4. Check its units, and empty the cells that mean missing.",
        "Doubt (unknown-categories): c has a category that the study lacks in 2 of 4 rows: "
        "'b' (2). See line 3. The study has 'a'. Write any that mean one of these as it does, "
        "and ask the coordinator to list the others.",
        "Notice (small-classes): Classes with fewer than 10 rows: 0 (1), 1 (3).",
    ]
