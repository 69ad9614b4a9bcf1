import datetime
import io
import random
import re
import tracemalloc
import zipfile

import openpyxl
import pytest

from safe_tui.data import load_dataset, read_table
from safe_tui.data.tables.formats import readings
from safe_tui.data.tables.source import TableSource
from safe_tui.errors import InputError
from safe_tui.findings import DoubtError, require_no_doubt
from tests.data.samples import number, schema_of, zipped

ROWS = [["x", "z", "y"], *([60 + at, at, at % 2] for at in range(6))]
TEXTS = [list(map(str, row)) for row in ROWS[1:]]


def sheet_of(rows):
    sheet = openpyxl.Workbook().active
    for row in rows:
        sheet.append(row)
    return sheet


def saved(sheet, *changes):
    """The workbook's bytes, with each (pattern, replacement) made in its XML."""
    sheet.parent.save(out := io.BytesIO())
    with zipfile.ZipFile(out) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    for old, new in changes:
        assert any(re.search(old, xml) for xml in parts.values()), old
        parts = {name: re.sub(old, new, xml) for name, xml in parts.items()}
    return zipped(parts)


def merging(*ranges):
    """Unlike openpyxl's merge, this keeps the covered values, as LibreOffice may."""
    cells = "".join(f'<mergeCell ref="{each}"/>' for each in ranges)
    return "</sheetData>", f"</sheetData><mergeCells>{cells}</mergeCells>"


def cells_of(path, expected=()):
    return [cells for _, cells in TableSource(path, expected).rows()]


def test_hidden_rows_are_a_doubt_that_counts_them_and_are_read_if_it_is_allowed(save):
    sheet = sheet_of([["Cohort"], *ROWS, ["Total", 1, 1]])
    for line in (1, 4, 9, 20):  # the title, a patient, the total and an empty row
        sheet.row_dimensions[line].hidden = True
    flat = '<row r="6"', '<row r="6" ht="0" customHeight="1"'
    data = load_dataset(save(saved(sheet, flat)), schema_of(number("x")))
    with pytest.raises(DoubtError, match="--allow hidden-rows") as stop:
        require_no_doubt(data.findings, ["other-units", "far-cluster"], "it")
    assert re.search("hides 2 of its 6 rows.*See line 4", stop.value.details[0])
    assert len(data.labels) == 6


def test_a_filter_that_hides_nothing_is_no_doubt(save):
    sheet = sheet_of(ROWS)
    sheet.auto_filter.ref = "A1:C7"
    sheet.column_dimensions["B"].hidden = True
    table = read_table(save(saved(sheet)))
    assert (table.rows, table.findings) == (TEXTS, ())


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (0.55, "0%", "55%"),
        (0.0712, "0%", "7.12%"),
        (-1, "0.0%;[Red]-0.0%", "-100%"),
        (55, '0"%"', "55"),
        (55, "0\\%", "55"),
        (55, "0_%", "55"),
        (389, "0000", "0389"),
        (1.26, "0", "1.26"),
        (1234.5, "#,##0", "1234.5"),
        (1.234, "General", "1.2340"),
        (True, "0%", "True"),
        ("0.5", "0%", "0.5"),
        (datetime.date(2020, 1, 3), "d-mmm", "2020-01-03 00:00:00"),
    ],
)
def test_a_format_counts_where_it_changes_the_meaning(value, number_format, text, save):
    sheet = sheet_of([["x", "y"], [value, 1]])
    sheet["A2"].number_format = number_format
    assert cells_of(save(saved(sheet))) == [[text, "1"]]


@pytest.mark.parametrize("seed", range(20))
def test_each_cell_of_a_merged_range_has_its_value(seed, save):
    chance = random.Random(seed)
    rows = [[at, *chance.choices([None, 1, 2.5, "a", "b"], k=5)] for at in range(15)]
    shown = [["" if cell is None else str(cell) for cell in row] for row in rows]
    ranges, taken = [], set()
    for _ in range(12):
        top, left = chance.randrange(15), chance.randint(1, 5)
        bottom, right = top + chance.randint(0, 5), left + chance.randint(0, 2)
        cells = {(r, c) for r in range(top, bottom + 1) for c in range(left, right + 1)}
        if not cells & taken:
            taken |= cells
            ranges.append(f"{'ABCDEFGH'[left]}{top + 2}:{'ABCDEFGH'[right]}{bottom + 2}")
            value = shown[top][left]
            for r, c in cells:
                if r < 15 and c < 6:
                    shown[r][c] = value
    assert cells_of(save(saved(sheet_of([list("uvwxyz"), *rows]), merging(*ranges)))) == shown


def test_a_patient_merged_over_two_rows_is_one_and_a_merged_note_or_total_is_none(save):
    rows = [ROWS[0], ["Ward A"], ROWS[1], [], ROWS[2], ["Total", None, 1]]
    ranges = "A2:C2", "A3:A4", "B3:B4", "C3:C4", "A6:B6"
    table = read_table(save(saved(sheet_of(rows), merging(*ranges))))
    assert table.rows == TEXTS[:2]
    assert [each.name for each in table.findings] == ["skipped-lines"] * 2


def test_a_report_that_gives_each_column_two_cells_has_each_column_once(save):
    rows = [["x", None, "y"], [61, None, 1], [62]]
    path = save(saved(sheet_of(rows), merging("A1:B1", "A2:B2", "A3:B3")))
    table = read_table(path, ["x", "y"])
    assert [row[table.column("x")] for row in table.rows] == ["61", "62"]


@pytest.mark.parametrize(
    ("header", "ranges", "names"),
    [
        ([["age", "Risk", None], [None, "sbp", "y"]], "A1:A2 B1:C1", "age|sbp|y"),
        ([["age", "sbp", "y"], [None, "(mmHg)"]], "A1:A2 C1:C2", "age|sbp|y"),
        ([["age", "sbp", "y"], [None, "mmHg"]], "A1:A2 C1:C2", "age|sbp mmHg|y"),
        ([["Day 1", "Day 2", "y"], ["sbp", "sbp"]], "C1:C2", "Day 1 sbp|Day 2 sbp|y"),
        ([["age", "sbp"], [None, 1, 2]], "A1:A2 B1:C1", "age|sbp 1|sbp 2"),
        (
            [["age", "Visit"], [None, "Vitals"], [None, "sbp", "y"]],
            "A1:A3 B1:C1 B2:C2",
            "age|sbp|y",
        ),
        ([["Cohort"], ["age", "sbp", "y"]], "A1:C1", "age|sbp|y"),
        ([["age", "sbp", "y"], []], "A1:A2 B1:B2 C1:C2", "age|sbp|y"),
    ],
)
def test_a_header_of_several_rows_is_one(header, ranges, names, save):
    path = save(saved(sheet_of(header + ROWS[1:]), merging(*ranges.split())))
    for expected in ((), names.split("|")):
        table = read_table(path, expected)
        assert ("|".join(table.header), table.rows) == (names, TEXTS)


def test_a_note_merged_beside_the_header_takes_no_patient(save):
    rows = [["sex", "y", None, "Checked"], ["F", "ill"], ["M", "well"], ["F", "well"]]
    path = save(saved(sheet_of(rows), merging("D1:D2")))
    assert [row[:2] for row in cells_of(path)] == rows[1:]


def with_formulas(*cells):
    sheet = sheet_of(ROWS)
    for cell in cells:
        sheet[cell] = "=1+1"
    return sheet


@pytest.mark.parametrize(
    "formula", ["><f>1+1</f><v/>", "><f>1+1</f>", ' t="str"><f>1+1</f>', "><f>1+1</f><v>0</v>"]
)
def test_a_formula_with_no_saved_result_is_refused_where_the_study_reads_it(formula, save):
    path = save(saved(with_formulas("B3", "B5"), (r"><f>.*?</c>", f"{formula}</c>")))
    with pytest.raises(InputError, match=r"line 3, column 'z'.*1 more.*recalculate and save"):
        load_dataset(path, schema_of(number("z")))
    assert len(load_dataset(path, schema_of(number("x"))).labels) == 6


def test_a_table_of_nothing_but_unsaved_formulas_says_so(save):
    with pytest.raises(InputError, match="recalculate and save"):
        read_table(save(saved(sheet_of([["x", "y"], ["=1", "=2"]]))))


@pytest.mark.parametrize(
    ("formula", "text"),
    [(' t="str"><f>""</f><v></v>', ""), ("><f>1-1</f><v>0</v>", "0"), ("><f>2</f><v>2</v>", "2")],
)
def test_a_formula_gives_its_saved_result(formula, text, save):
    changes = (r"><f>.*?</c>", f"{formula}</c>"), (' fullCalcOnLoad="1"', "")
    assert cells_of(save(saved(with_formulas("B2"), *changes)))[0] == ["60", text, "0"]


def test_an_unsaved_total_stops_nothing(save):
    assert cells_of(save(saved(sheet_of([*ROWS, ["Total", "=SUM(B2:B7)"]])))) == TEXTS


def test_far_formats_and_huge_merged_ranges_give_no_cells(save):
    far = "".join(f'<row r="{at}"><c r="XFD{at}" s="0"/></row>' for at in range(8, 3000))
    changes = ("</sheetData>", f"{far}</sheetData>"), merging("B6:B1048576", "E1:XFC1048576")
    path = save(saved(sheet_of(ROWS), *changes))
    (sheet,) = readings(path)
    assert sum(len(cells) for _, cells in sheet.rows()) == 21
    tracemalloc.start()
    try:
        assert [row[1] for row in cells_of(path)] == ["0", "1", "2", "3", "4", "4"]
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_strict_open_xml_is_read_like_the_usual_kind(save):
    sheet = sheet_of([["x", "seen", "y"], [0.5, datetime.date(2020, 1, 3), "ill"]])
    sheet.parent.iso_dates = True
    strict = saved(
        sheet,
        (
            r"schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006",
            r"purl.oclc.org/ooxml/\1",
        ),
        ("<workbook ", '<workbook conformance="strict" '),
    )
    assert cells_of(save(strict)) == [["0.5", "2020-01-03 00:00:00", "ill"]]


def test_a_carriage_return_in_a_cell_is_no_part_of_its_name(save):
    table = read_table(save(saved(sheet_of([["heart_x000D_\nrate", "y"], [70, 1]]))))
    assert table.header == ("heart rate", "y")
