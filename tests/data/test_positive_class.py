"""A draft of two classes takes the finding for the positive one."""

import pytest

from safe_tui.data import draft_schema, write_table
from safe_tui.data.drafting import draft_study


@pytest.mark.parametrize(
    "classes",
    [
        *(("well", "ill"), ("survived", "died"), ("control", "case"), ("Living", "Dead")),
        *(("healthy", "disease"), ("Normal", "Abnormal"), ("discharge", "death"), ("no", "yes")),
        *(("No finding", "Effusion"), ("non-diabetic", "diabetic"), ("survivor", "non-survivor")),
        *(("NORMAL", "PNEUMONIA"), ("NORMAL", "COVID"), ("left", "right"), ("1", "2")),
    ],
)
def test_the_second_class_is_the_finding_or_else_the_later_label(tmp_path, classes):
    rows = ([str(at * 7 % 31), classes[at % 3 == 0]] for at in range(60))
    write_table(tmp_path / "t.csv", ["age", "outcome"], rows)
    assert draft_schema(tmp_path / "t.csv", {"label": "outcome"}).schema.class_names == classes


def test_a_regression_from_a_test_set_says_whose_odds_it_gives(tmp_path):
    rows = ([str(at * 7 % 31), ("left", "right")[at % 3 == 0]] for at in range(60))
    write_table(tmp_path / "t.csv", ["age", "outcome"], rows)
    keys = {"sites": ["a", "b"], "model": {"kind": "regression"}}
    causes = [each.cause for each in draft_study(tmp_path / "t.csv", keys).findings]
    assert "The positive class is outcome = 'right'." in causes
