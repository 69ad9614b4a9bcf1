import csv
from collections import defaultdict

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from safe_tui.data import check_table, draft_schema, load_dataset, read_table
from safe_tui.data.drafting import draft_study
from tests.data.samples import FORMS
from tests.shared_data import shared

HEART = {"classes": {"healthy": [0], "disease": [1, 2, 3, 4]}}
STROKE = {"label": "OCCODE", "classes": [[3, 4], [1, 2]]}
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


def doubts(findings):
    return [each for each in findings if each.is_doubt]


def test_the_heart_clinics_raise_no_doubt_once_a_cholesterol_of_0_is_missing(pooled, save):
    header, *rows = pooled
    for fifth in range(5):
        test = save([header, *rows[fifth::5]])
        undeclared = draft_study(test, {"sites": ["a", "b"], "data": HEART})
        (doubt,) = doubts(undeclared.findings)
        assert "chol is 0" in doubt.cause and "'data.missing.chol=[0]'" in doubt.remedy
        for name, zeros in ("switzerland", "123 of 123"), ("va", "49 of 200"):
            (doubt,) = doubts(check_table(clinic(name), undeclared.study.data).findings)
            assert doubt.cause.startswith(f"chol is 0 in {zeros} rows")

        draft = draft_study(test, {"sites": ["a", "b"], "data": HEART | {"missing": {"chol": 0}}})
        assert doubts(draft.findings) == []
        for name in CLINICS:
            assert doubts(check_table(clinic(name), draft.study.data).findings) == []


def test_the_stroke_draft_doubts_follow_up_columns_and_no_baseline_one():
    drafted = draft_study(shared("data/ist/ist.csv.gz"), {"sites": ["a", "b"], "data": STROKE})
    leaks = {each.cause.split()[0] for each in doubts(drafted.findings) if "leak" in each.name}
    names = [feature.name for feature in drafted.study.data.features]
    assert {"FDEAD", "FDENNIS", "FRECOVER", "DIED"} <= leaks
    assert not leaks & set(names[: names.index("DASP14")])
    assert "Left out as dates or times: RDATE." in [each.cause for each in drafted.findings]
    assert "DSIDEX" not in names


@pytest.mark.slow
def test_no_stroke_hospital_of_any_size_raises_a_doubt_on_its_baseline_columns(save):
    table = read_table(shared("data/ist/ist.csv.gz"))
    kept = [*range(table.column("RDELAY"), table.column("STYPE") + 1), table.column("ID14")]
    hospitals = defaultdict(list)
    for row in table.rows:
        hospitals[row[table.column("HOSPNUM")]].append([row[at] for at in kept])
    header = [table.header[at] for at in kept]
    test = [row for rows in hospitals.values() for row in rows[::20]]
    draft = draft_study(save([header, *test]), {"sites": ["a", "b"]})
    assert (len(draft.study.data.features), doubts(draft.findings)) == (20, [])
    for rows in hospitals.values():
        assert doubts(check_table(save([header, *rows]), draft.study.data).findings) == []
