"""A label that is a number, and a follow-up time with its event, are read or doubted."""

import hashlib
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from institution_agent.commands.checking import preview
from institution_agent.learner import Learner
from institution_agent.privacy.policy import Policy, PolicyError
from safe_tui.data import Dataset, check_data, load_dataset, load_inputs
from safe_tui.data.dataset import patient_counts
from safe_tui.data.frozen import load_frozen, save_frozen
from safe_tui.data.mapping.entries import SiteMapping
from safe_tui.data.setting_aside import can_judge
from safe_tui.errors import InputError
from safe_tui.study.data_section import build_section
from safe_tui.study.settings import Study
from tests.data.cohorts import changed, doubts, finding, rows_of
from tests.data.samples import FORMS, category, number, patients

AGE = number("age", 60, 10)
NUMBER = {"label": "stay", "label_centre": 9, "label_scale": 5, "features": [AGE]}
SURVIVAL = {"label": "died", "time": "days", "horizons": [365, 1095], "features": [AGE]}


def schema(keys, **more):
    return build_section(keys | more, "test")


def followed(seed=0, rows=200):
    rng = np.random.default_rng(seed)
    age = rng.normal(60, 10, rows).round()
    death, end = rng.exponential(1500 * np.exp((60 - age) / 20)), rng.uniform(0, 2500, rows)
    columns = {
        "age": age,
        "stay": (rng.gamma(3, 3, rows) + (age - 60) / 20 + 2).round(),
        "days": np.minimum(death, end).round(),
        "died": (death < end) + 0,
    }
    return {name: cells.tolist() for name, cells in columns.items()}


@pytest.mark.parametrize("form", FORMS)
def test_every_way_to_save_a_table_gives_the_same_targets(tmp_path, form):
    rows = patients()
    rows[3][1] = rows[9][2] = ""
    saved = FORMS[form](rows)
    (file := tmp_path / "site").write_bytes(saved.encode() if isinstance(saved, str) else saved)
    amount = schema(NUMBER, label="creatinine", label_centre=1.7, label_scale=0.7)
    expected = [float(row[2]) for row in rows[1:] if row[2]]
    assert load_dataset(file, amount).labels.tolist() == expected
    timed = schema(SURVIVAL, label="outcome", time="platelets", classes=["well", "ill"])
    expected = [[float(row[1]), row[5] == "ill"] for row in rows[1:] if row[1]]
    timed = timed.model_copy(update={"horizons": (160_000.0,)})
    assert load_dataset(file, timed).labels.tolist() == expected


def test_rows_without_an_event_or_a_time_are_left_out_and_a_time_of_zero_is_kept(save):
    rows = [["age", "days", "died"], [50, 0, 1], [51, "", 1], [52, 700, ""], [53, 9999, 0]]
    rows += [["junk", "NA", 0], [55, "800.5", "no"], [56, "9,999", 1]]
    found = check_data(save(rows), schema(SURVIVAL, outcome_missing=[9999]))
    assert found.data.labels.tolist() == [[0, 1], [800.5, 0]]
    assert (found.left_out, found.data.left_out.no_label) == (5, (5, 5))
    assert "4 rows" in finding(found, "no-time").cause and not doubts(found)


@pytest.mark.parametrize(
    ("cell", "said"),
    [
        ("-3", "line 6.*below 0.*outcome_missing"),
        ("2021-03-04", "line 6.*not a number.*start of follow-up"),
        ("12+", "line 6.*not a number.*Correct"),
    ],
)
def test_a_time_that_cannot_be_one_is_refused_with_its_line(save, cell, said):
    table = changed(followed(), "days", lambda _: cell, slice(4, 5))
    with pytest.raises(InputError, match=f"(?s){said}"):
        load_dataset(save(rows_of(table)), schema(SURVIVAL))


@pytest.mark.parametrize("centre", [None, 750])
@pytest.mark.parametrize(
    ("column", "change", "rows", "names"),
    [
        ("days", lambda days: days, slice(None), []),
        ("days", lambda days: round(days / 2), slice(None), []),
        ("days", lambda days: round(days / 30.4, 1), slice(None), ["other-units"]),
        ("days", lambda days: days * 24, slice(None), ["other-units"]),
        ("days", lambda days: 43_000 + days, slice(None), ["dates-as-times"]),
        ("days", lambda days: 2012 + days // 365, slice(None), ["dates-as-times"]),
        ("days", lambda days: 43_000 + days, slice(2), ["dates-as-times"]),
        ("days", lambda _: 9999, slice(3), ["missing-code"]),
        ("days", lambda _: 0, slice(30), []),
        ("died", lambda died: died + 1, slice(None), ["unknown-labels", "shifted-codes"]),
        ("died", lambda _: 1, slice(None), ["shifted-codes"]),
        ("died", lambda _: 0, slice(None), []),
    ],
)
def test_what_may_be_misread_of_survival_is_a_doubt(save, centre, column, change, rows, names):
    table = changed(followed(), column, change, rows)
    assert doubts(check_data(save(rows_of(table)), schema(SURVIVAL, time_centre=centre))) == names


def test_an_event_coded_1_and_2_is_a_doubt_however_rare_and_a_mapping_mends_it(save):
    table = followed() | {"died": [2] * 3 + [1] * 197}
    table["Follow-up"] = table.pop("days")
    file, renamed = save(rows_of(table)), {"Follow-up": "days"}
    assert doubts(check_data(file, schema(SURVIVAL), mapping=SiteMapping(renamed))) == [
        "shifted-codes"
    ]
    mapping = SiteMapping(renamed, {"died": {"1": "0", "2": "1"}})
    found = check_data(file, schema(SURVIVAL), mapping=mapping)
    assert not doubts(found) and found.classes == {"censored": 197, "event": 3}


@pytest.mark.parametrize(
    ("change", "rows", "names"),
    [
        (lambda stay: stay + 2, slice(None), []),
        (lambda stay: stay * 24, slice(None), ["other-units"]),
        (lambda stay: round(stay / 7, 2), slice(None), ["other-units"]),
        (lambda _: 999, slice(2), ["missing-code"]),
        (lambda stay: stay * 1440, slice(40), ["far-cluster"]),
    ],
)
def test_what_may_be_misread_of_a_number_is_a_doubt(save, change, rows, names):
    table = changed(followed(), "stay", change, rows)
    assert doubts(check_data(save(rows_of(table)), schema(NUMBER))) == names


def test_a_label_in_words_or_in_no_row_is_refused(save):
    for cell, said in ("long", "'long' is not a number"), ("", "No row .* has a label"):
        with pytest.raises(InputError, match=said):
            load_dataset(save(rows_of(followed() | {"stay": [cell] * 200})), schema(NUMBER))


def test_complete_cases_leave_rows_out_and_name_the_columns(save):
    features = [AGE | {"range": [0, 110]}, category("ward", "a", "b")]
    keys = NUMBER | {"features": features, "missing_values": "complete-cases", "patient": "id"}
    rows = [[60, "a"], ["", "a"], [200, "b"], [61, "c"], ["", ""], [62, "b"]]
    header = ["age", "ward", "stay", "id"]
    file = save([header, *([*row, 5 + at, at // 3] for at, row in enumerate(rows))])
    found = check_data(file, schema(keys))
    assert found.data.labels.tolist() == [5, 10] and found.data.patient_count == 2
    assert (found.left_out, found.data.left_out.incomplete) == (4, (4, 2))
    notice = finding(found, "incomplete-rows")
    assert "age (3), ward (2)" in notice.cause and "data.ignore" in notice.remedy
    assert "no-predictors" not in doubts(found)
    assert load_inputs(file, schema(keys)).incomplete.tolist() == [0, 1, 1, 1, 1, 0]
    assert load_inputs(file, schema(keys, missing_values="indicator")).incomplete is None
    with pytest.raises(InputError, match=r"has none among its 2 rows.*ward \(2\)"):
        load_dataset(save([header, [60, "", 5, 1], [61, "", 6, 2]]), schema(keys))


@pytest.mark.parametrize("keys", [NUMBER, SURVIVAL])
def test_a_commitment_covers_every_bit_and_outlasts_freezing(save, tmp_path, keys):
    exact = schema(keys, clip=False)
    data = load_dataset(save(rows_of(followed())), exact)
    save_frozen(frozen := tmp_path / "test-set.npz", data)
    assert load_frozen(frozen, exact, 200).digest(b"s") == data.digest(b"s")
    for part in "inputs", "labels":
        nudged = getattr(data, part).copy()
        nudged.flat[0] = np.nextafter(nudged.flat[0], np.inf)
        assert replace(data, **{part: nudged}).digest(b"s") != data.digest(b"s")
    for other in schema(keys), schema(SURVIVAL if keys is NUMBER else NUMBER, clip=False):
        with pytest.raises(InputError, match="damaged"):
            load_frozen(frozen, other, 200)


def test_the_digest_of_a_number_is_as_documented():
    inputs, labels = np.array([[0.1, 0]]), np.array([2.5])
    parts = b"safe dataset v1, float targets", b"s", np.array([1, 2], "<u8").tobytes()
    parts += inputs.tobytes(), labels.tobytes()
    expected = hashlib.sha256(b"".join(len(each).to_bytes(8, "little") + each for each in parts))
    assert Dataset(inputs, labels).digest(b"s") == expected.hexdigest()


def test_a_judge_of_survival_needs_ten_patients_with_the_event_and_a_pair():
    keys = {"sites": ["a", "b"], "data": SURVIVAL, "valuation": {"metric": "c-index"}}
    study = Study.model_validate(keys)

    def judged(times, events, patients=None):
        targets = np.column_stack([times, events]).astype(float)
        return Dataset(np.zeros((len(times), 2), np.float32), targets, patients=patients)

    assert can_judge(study, judged(range(11), [1] * 10 + [0]))
    assert not can_judge(study, judged(range(40), [1] * 9 + [0] * 31))
    assert not can_judge(study, judged([5] * 10 + [1] * 10, [1] * 10 + [0] * 10))
    twice = judged(range(18), [1] * 18, np.arange(18) // 2)
    assert patient_counts(study.data, twice) == {"censored": 0, "event": 9}
    assert not can_judge(study, twice)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        (SURVIVAL | {"horizons": []}, r"needs horizons.*horizons = \[365"),
        (SURVIVAL | {"horizons": [5, 5]}, "must rise"),
        (SURVIVAL | {"time": "age"}, "cannot also be a feature"),
        (SURVIVAL | {"outcome": "class", "classes": [0, 1]}, "takes no time"),
        (SURVIVAL | {"classes": [0, 1, 2]}, "must be two"),
        ({"label": "stay", "outcome": "number", "features": [AGE]}, "label_centre = 8.8"),
        ({"label": "died", "outcome": "survival", "features": [AGE]}, 'time = "days"'),
        (NUMBER | {"classes": [0, 1]}, "takes no classes"),
    ],
)
def test_a_codebook_that_lacks_a_key_is_told_which(keys, said):
    with pytest.raises(InputError, match=said):
        schema(keys)


def test_a_given_row_keeps_its_patient_out_even_if_it_is_incomplete(save):
    table = followed() | {"id": [f"P{at // 2}" for at in range(200)]}
    table["age"] = [40 + at / 5 for at in range(200)]  # so that no two rows are equal
    header, *rows = rows_of(table)
    gave = save([header, ["", *rows[0][1:]], rows[2]])
    keys = schema(SURVIVAL, missing_values="complete-cases", clip=False, patient="id")
    assert (
        load_dataset(save([header, *rows]), keys, gave=gave).labels[:, 0].tolist()
        == table["days"][4:]
    )


def test_a_site_hears_of_too_few_events_to_judge_and_its_policy_counts_them(save):
    keys = {"sites": ["a", "b"], "valuation": {"metric": "c-index", "judges": "sites"}}
    study = Study.model_validate(keys | {"data": SURVIVAL})
    data = load_dataset(save(rows_of(followed() | {"died": [1] * 8 + [0] * 192})), study.data)
    said = " ".join(preview(Learner(study, "a", data, data)))
    assert "takes 10 test patients with the event: it has 8" in said
    state = SimpleNamespace(study=study)
    with pytest.raises(PolicyError, match="with or without the event"):
        Policy(min_class_rows=9).check(state, data, 0)


@pytest.mark.parametrize("is_short", [False, True])
def test_a_follow_up_that_ends_before_the_last_horizon_is_noted(save, is_short):
    study = schema(SURVIVAL)
    table = changed(followed(), "days", lambda days: min(days, study.horizons[-1] - is_short))
    names = [each.name for each in check_data(save(rows_of(table)), study).findings]
    assert ("short-follow-up" in names) == is_short
