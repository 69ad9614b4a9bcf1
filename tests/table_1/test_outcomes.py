"""Table 1 of a number and of survival, and of the rows that were left out."""

import numpy as np
import pytest
from pydantic import ValidationError

from institution_agent.learner import Learner
from safe_tui.homes.table_1 import TableOne
from safe_tui.steps.describe import Describe
from safe_tui.steps.table_1 import LeftOutRows
from safe_tui.study.settings import Study
from tests.data.cohorts import changed, rows_of
from tests.data.samples import number
from tests.data.test_targets import AGE, NUMBER, SURVIVAL, followed
from tests.table_1.test_figures import read, summed, table_of


def study_of(data, **more):
    metric = "c-index" if "time" in data else "squared-error"
    keys = {"sites": ["a", "b", "c"], "report": {"table_1": True}, "valuation": {"metric": metric}}
    return Study.model_validate(keys | {"data": data | more})


def sites_of(folder, study, table):
    header, *rows = rows_of(table)
    return [read(folder, study, header, rows[at::3]) for at in range(3)]


def shown(folder, study, table):
    return TableOne(Describe(study), table_of(study, sites_of(folder, study, table)), ("a",))


def test_a_number_has_its_mean_and_deviation_and_a_flag_its_counts_unclipped(tmp_path):
    table = followed()
    study = study_of(NUMBER, clip=False, features=[AGE, number("died", 0.37, 0.48)])
    found, stay = shown(tmp_path, study, table), np.array(table["stay"])
    assert list(found.lines())[1].text == f"{stay.mean():.1f} ({stay.std(ddof=1):.1f})"
    assert found.table.columns[1].counts == (200 - sum(table["died"]), sum(table["died"]), 0)
    assert [each.label for each in found.lines()][:3] == ["Patients", "Outcome (stay)", "age"]


def test_survival_has_its_events_and_follow_up(tmp_path):
    found, days = shown(tmp_path, study_of(SURVIVAL), table := followed()), table["days"]
    lines = {each.label.strip(): each for each in found.lines()}
    assert lines["event"].count == sum(table["died"]) == 200 - lines["censored"].count
    assert lines["Follow-up (days)"].mean == round(np.mean(days), -1)
    assert lines["Follow-up (days)"].deviation == round(np.std(days, ddof=1), -1)


@pytest.mark.parametrize(
    ("visits", "blank", "expected"), [(1, 0, 0), (1, 9, None), (1, 10, 10), (5, 45, None)]
)
def test_rows_that_were_left_out_are_counted_unless_few_patients_have_them(
    tmp_path, visits, blank, expected
):
    ids = [f"{at % 3}-{at // (3 * visits)}" for at in range(200)]
    table = changed(followed() | {"id": ids}, "days", lambda _: "", slice(blank))
    table = changed(table, "age", lambda _: "", slice(120, None))
    found = shown(
        tmp_path, study_of(SURVIVAL, missing_values="complete-cases", patient="id"), table
    )
    assert found.table.left_out == LeftOutRows(no_label=expected, incomplete=80)
    assert "80 with a missing predictor" in " ".join(found.notes())


def test_a_false_or_small_count_of_rows_left_out_is_not_published(tmp_path):
    study = study_of(NUMBER)
    total = summed(study, sites_of(tmp_path, study, followed()))
    assert Describe(study).table(total, 200, 200)
    assert not Describe(study).table(total | {"left_out": np.array([[3, 40], [0, 0]])}, 200, 200)
    with pytest.raises(ValidationError):
        LeftOutRows(no_label=3)


def test_the_commitment_covers_the_rows_that_were_left_out(tmp_path):
    study, (header, *rows) = study_of(NUMBER), rows_of(followed())
    sets = [read(tmp_path, study, header, rows + more) for more in ([], [[60, "", 1, 1]])]
    assert len({Learner(study, "a", data, None).digest(b"") for data in sets}) == 2
