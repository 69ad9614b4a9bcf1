import csv

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from safe_tui.data import check_table, draft_schema, load_dataset
from safe_tui.data.drafting import draft_study
from tests.data.samples import FORMS
from tests.shared_data import shared

HEART = {"classes": {"healthy": [0], "disease": [1, 2, 3, 4]}}
CLINICS = ("cleveland", "hungarian", "switzerland", "va")


def clinic(name):
    return shared(f"data/heart-disease/{name}.csv")


def rows_of(name):
    return list(csv.reader(clinic(name).read_text().splitlines()))


@pytest.fixture
def pooled():
    return [rows_of("va")[0], *(row for name in CLINICS for row in rows_of(name)[1:])]


@pytest.mark.parametrize("name", CLINICS)
def test_a_heart_file_gives_the_same_arrays_however_it_is_saved(name, pooled, save):
    schema = draft_schema(save(pooled), HEART).schema
    expected = load_dataset(clinic(name), schema).digest(b"")
    for form, write in FORMS.items():
        assert load_dataset(save(write(rows_of(name))), schema).digest(b"") == expected, form


def test_the_heart_inputs_keep_what_a_pooled_model_needs(pooled, save):
    scores = []
    for seed in range(5):
        header, *rows = pooled
        rows = [rows[at] for at in np.random.default_rng(seed).permutation(len(rows))]
        test_file = save([header, *rows[:184]])
        schema = draft_schema(test_file, HEART).schema
        test = load_dataset(test_file, schema)
        train = load_dataset(save([header, *rows[184:]]), schema)
        model = LogisticRegression(max_iter=500).fit(train.inputs, train.labels)
        scores.append(roc_auc_score(test.labels, model.decision_function(test.inputs)))
    assert np.mean(scores) > 0.88


def test_the_check_names_the_faults_of_the_swiss_file_and_none_in_cleveland(pooled, save):
    for wishes in (HEART, HEART | {"missing": {"chol": 0}}):
        schema = draft_schema(save(pooled), wishes).schema
        report = "\n".join(check_table(clinic("switzerland"), schema).lines())
        assert "chol is 0 in 123 of 123 rows" in report
        assert "8 negatives" in report
        assert "chol is 0 in 49 of 200 rows" in check_table(clinic("va"), schema).warnings[0]
        assert check_table(clinic("cleveland"), schema).warnings == ()


def test_the_stroke_draft_warns_of_follow_up_columns_and_of_no_baseline_one():
    wishes = {"label": "OCCODE", "classes": [[3, 4], [1, 2]]}
    drafted = draft_schema(shared("data/ist/ist.csv.gz"), wishes)
    leaks = {each.split()[1] for each in drafted.notices if "almost alone" in each}
    names = [feature.name for feature in drafted.schema.features]
    assert {"FDEAD", "FDENNIS", "FRECOVER", "DIED"} <= leaks
    assert not leaks & set(names[: names.index("DASP14")])
    assert "Left out as dates or times: RDATE." in drafted.notices
    assert "DSIDEX" not in names
    assert drafted.notices[0].startswith("150 rows left out")


def test_a_draft_gives_each_finding_once_with_the_coordinators_remedy():
    keys = {"sites": ["a", "b"], "data": {"label": "num"}}
    _, notices = draft_study(shared("data/heart-disease") / "va.csv", keys)
    (zeros,) = [notice for notice in notices if notice.startswith("chol is 0")]
    assert "draft again" in zeros
