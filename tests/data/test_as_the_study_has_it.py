"""Cells that a file holds in two ways, of which the study chooses one."""

import io

import openpyxl
import polars
import pyreadstat
import pytest

from safe_tui.data import draft_schema, load_dataset
from safe_tui.errors import InputError
from tests.data.samples import category, number, schema_of

GRADES = [0, 7.1, 25, 40, 55, 70, 90, 100] * 20


def table(cells):
    return [["x", "y"], *([str(cell), str(at % 3 % 2)] for at, cell in enumerate(cells))]


def workbook(fractions):
    sheet = openpyxl.Workbook().active
    sheet.append(["x", "y"])
    for at, fraction in enumerate(fractions):
        sheet.append([fraction, at % 3 % 2])
        sheet.cell(at + 2, 1).number_format = "0%"
    sheet.parent.save(out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize(
    ("grades", "divisor"), [(GRADES, 1), (GRADES, 100), ([0.2, 0.5, 0.8, 1.4] * 40, 1)]
)
def test_percentages_are_read_in_the_unit_of_the_study(grades, divisor, save):
    plain = save(table(round(each / divisor, 6) for each in grades))
    schema = draft_schema(plain, {}).schema
    for content in (workbook(each / 100 for each in grades), table(f"{each} %" for each in grades)):
        data = load_dataset(save(content), schema)
        assert data.digest(b"") == load_dataset(plain, schema).digest(b"")
        assert [each.name for each in data.findings] == ["percent"]


def test_a_draft_takes_percentages_as_shown(save):
    drafted = draft_schema(save(workbook(each / 100 for each in GRADES)), {})
    assert drafted.schema == draft_schema(save(table(GRADES)), {}).schema


def test_a_percentage_that_fits_either_unit_is_refused(save):
    with pytest.raises(InputError, match=r"5% may mean 5 or 0\.05"):
        load_dataset(save(table(["5%"])), schema_of(number("x", centre=0.5, scale=0.3)))


def test_value_labels_meet_a_study_that_lists_labels_whatever_their_codes(save, tmp_path):
    schema = schema_of(category("x", "F", "M"), classes=["well", "ill"])
    labels = {"x": {1: "M", 2: "F"}, "y": {1: "ill", 2: "well"}}
    frame = polars.DataFrame({"x": [1, 2, 2], "y": [1, 1, 2]})
    pyreadstat.write_sav(frame, tmp_path / "site.sav", variable_value_labels=labels)
    expected = load_dataset(save("x,y\nM,ill\nF,ill\nF,well\n"), schema)
    assert load_dataset(tmp_path / "site.sav", schema).digest(b"") == expected.digest(b"")


def test_a_draft_takes_value_labels_so_that_swapped_codes_cannot_invert_an_outcome(tmp_path):
    def written(name, labels):
        dead = next(code for code, label in labels.items() if label == "Dead")
        columns = {"pain": [0, 3, 5, 10, 8] * 12, "y": [dead, 1 - dead, 1 - dead] * 20}
        ends = {0: "None at all", 10: "Worst", 8: "Refused"}
        labelled = {"pain": ends, "y": labels}
        pyreadstat.write_sav(
            polars.DataFrame(columns), tmp_path / name, variable_value_labels=labelled
        )
        return tmp_path / name

    test, site = (
        written("a.sav", {0: "Alive", 1: "Dead"}),
        written("b.sav", {0: "Dead", 1: "Alive"}),
    )
    schema = draft_schema(test, {}).schema
    assert (schema.class_names, schema.features[0].centre) == (("Alive", "Dead"), 4.5)
    assert load_dataset(site, schema).labels.tolist() == [1, 0, 0] * 20
    assert draft_schema(test, {"classes": [0, 1]}).schema.class_names == ("0", "1")
