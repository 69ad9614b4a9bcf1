"""A draft of survival or of a number, and the doubts of one that should have been."""

import csv

import numpy as np
import pytest

from safe_tui.data import check_data, write_table
from safe_tui.data.codebooks import draft_codebook
from safe_tui.data.drafting import draft_judged_study, draft_study
from safe_tui.errors import InputError
from safe_tui.study.file import chosen_keys, parse_toml
from tests.data.cohorts import changed, cohort, doubts, drafted, finding, rows_of
from tests.data.test_redcap import DOWNLOAD, FIELDS, field
from tests.data.test_targets import followed
from tests.imaging.samples import draft as draft_images
from tests.imaging.samples import scans, write_png
from tests.shared_data import shared


def names(schema):
    return [each.name for each in schema.features]


def renamed(table, **new):
    return {new.get(name, name): cells for name, cells in table.items()}


def test_a_time_alone_drafts_survival(save):
    draft = drafted(save, table := followed(), time="days")
    data = draft.study.data
    assert (data.outcome, data.label, names(data)) == ("survival", "died", ["age", "stay"])
    assert data.horizons == (180, 365, 730, 1095) and draft.study.valuation.metric == "c-index"
    assert data.time_centre == pytest.approx(np.mean(table["days"]), rel=0.02)
    assert not doubts(draft) and "threshold" not in [each.name for each in draft.findings]


@pytest.mark.parametrize("seed", range(12))
def test_ten_patients_reach_every_horizon_in_any_unit(save, seed):
    unit, rows = 10.0 ** (seed - 7), 12 + 9 * seed
    table = renamed(changed(followed(seed, rows), "days", lambda days: days * unit), days="t")
    file = save(rows_of(table))
    horizons = draft_codebook(file, {"data": {"time": "t"}}).schema.horizons
    assert horizons and sum(time >= horizons[-1] for time in table["t"]) >= 10
    assert all(float(f"{each:.1g}") == each or each % 365 in (0, 180) for each in horizons)


def test_a_number_gets_its_centre_and_scale_without_its_codes(save):
    table = changed(followed(), "stay", lambda _: 999, slice(5))
    draft = drafted(
        save, table, label="stay", outcome="number", missing={"stay": 999}, columns="age"
    )
    data, known = draft.study.data, np.array(table["stay"][5:])
    assert data.label_centre == pytest.approx(known.mean(), abs=0.1)
    assert data.label_scale == pytest.approx(known.std(), abs=0.1)
    assert draft.test_set.labels.tolist() == known.tolist() and not doubts(draft)
    assert draft.study.valuation.metric == "squared-error"


@pytest.mark.parametrize(
    ("no", "yes"),
    [("N", "Y"), ("Alive", "Dead"), ("0:LIVING", "1:DECEASED"), ("censored", "event")],
)
def test_an_event_in_words_is_the_same_event(save, no, yes):
    table = changed(followed(), "died", lambda died: yes if died else no)
    assert drafted(save, table, time="days").test_set.labels[:, 1].tolist() == followed()["died"]


def test_an_event_that_could_be_either_way_round_stops_the_draft(save):
    shifted = changed(followed(), "died", lambda died: died + 1)
    with pytest.raises(InputError, match=r"(?s)holds '1', '2'.*data.classes"):
        drafted(save, shifted, time="days")
    assert not doubts(drafted(save, shifted, time="days", classes=[1, 2]))
    cdisc = renamed(followed(), died="CNSR", days="AVAL")
    draft = drafted(save, cdisc, time="AVAL")
    assert doubts(draft) == ["reversed-event"]
    assert not doubts(drafted(save, cdisc, time="AVAL", classes=[1, 0]))
    keys = draft.study.data.model_dump(exclude={"classes"})
    assert doubts(draft_judged_study({"sites": ["a", "b"], "data": keys})) == ["reversed-event"]


@pytest.mark.parametrize(
    ("time", "label"),
    [
        *(("T", "E"), ("time", "outcome"), ("OS_MONTHS", "y"), ("futime", "fustat")),
        *(("daysToLastFollowUp", "y"), ("week", "status"), ("Survival time (days)", "y")),
    ],
)
def test_a_follow_up_time_among_the_predictors_is_a_doubt_that_names_the_key(save, time, label):
    draft = drafted(save, renamed(followed(), days=time, died=label), label=label)
    assert doubts(draft) == ["follow-up-time"]
    assert f"data.time={time}" in finding(draft, "follow-up-time").remedy


def test_a_time_of_any_name_shows_by_ending_sooner_for_those_who_died(save):
    table = followed()
    table["x7"] = [
        t % 180 if died else 150 + t % 60
        for t, died in zip(table.pop("days"), table["died"], strict=True)
    ]
    assert "follow-up-time" in doubts(drafted(save, table, label="died"))


@pytest.mark.parametrize(
    "name",
    ["RDELAY", "time_since_onset", "age_years", "pack years", "days_of_fever", "bleeding time"],
)
def test_a_time_before_the_start_is_no_follow_up(save, name):
    assert not doubts(drafted(save, renamed(followed(), days=name), label="died"))


def test_a_temperature_called_t_is_no_follow_up(save):
    table = renamed(changed(followed(), "days", lambda days: 36 + days % 40 / 10), days="T")
    assert not doubts(drafted(save, table, label="died"))


def test_a_follow_up_time_as_the_label_is_pointed_to_survival(save):
    with pytest.raises(InputError, match=r"(?s)data.outcome=number.*data.time=days"):
        drafted(save, followed(), label="days")
    as_number = drafted(save, followed(), label="days", outcome="number")
    assert "--label died" in finding(as_number, "follow-up-time").remedy


def test_a_continuous_label_is_a_doubt_and_grades_or_numbered_classes_are_not(save):
    table = followed(rows=600)
    draft = drafted(save, table, label="stay", columns="age")
    assert doubts(draft)[0] == "continuous-label"
    assert "data.outcome=number" in finding(draft, "continuous-label").remedy
    as_classes = drafted(save, table, label="stay", columns="age", outcome="class")
    assert "continuous-label" not in doubts(as_classes)
    for count in 5, 20:
        assert not doubts(drafted(save, cohort(0, 600, outcome=np.arange(600) % count)))


def test_a_column_that_gives_a_number_a_time_or_an_event_away_is_a_doubt(save):
    table, noise = followed(), np.random.default_rng(1).normal(0, 2, 200)
    table |= {"cost": [800 * stay**1.5 for stay in table["stay"]], "before": noise + table["stay"]}
    number = drafted(save, table, label="stay", outcome="number", columns="age,cost,before")
    assert finding(number, "outcome-leak").cause.startswith("cost") and doubts(number)
    table = followed() | {"x": [days / 7 for days in table["days"]], "z": table["died"]}
    leaks = [each.cause for each in drafted(save, table, time="days").findings if each.is_doubt]
    assert [cause[:24] for cause in leaks] == [
        "x predicts the follow-up",
        "z predicts the label alm",
    ]


def test_a_regression_reads_its_test_set_as_its_sites_will(save):
    file = save(rows_of(changed(followed(), "age", lambda _: "", slice(7))))
    keys = {"sites": ["a", "b", "c"], "model": {"kind": "regression"}}
    draft = draft_study(file, keys | {"data": {"time": "days"}})
    assert draft.test_set.inputs.dtype == np.float64 and len(draft.test_set.labels) == 193
    chosen = {"data": {"time": "days", "missing_values": "indicator"}}
    assert len(draft_study(file, keys | chosen).test_set.labels) == 200
    written = parse_toml(draft_codebook(file, chosen).text, "")
    assert draft_judged_study(keys | written).study.data.missing_values == "indicator"


@pytest.mark.parametrize(
    "data", [{"time": "days"}, {"label": "stay", "outcome": "number", "columns": "age"}]
)
def test_a_codebook_reads_back_as_it_was_drafted(save, data):
    draft = draft_codebook(save(rows_of(followed())), {"data": data})
    study = draft_judged_study({"sites": ["a", "b"], **parse_toml(draft.text, "")}).study
    assert study.data.model_dump() == draft.schema.model_dump()


def test_a_dictionary_drafts_both_outcomes(save):
    file = save([DOWNLOAD, *FIELDS, field("fu_days", "text", "", "integer", 0, 4000)])

    def draft(label, *settings):
        return draft_codebook(file, chosen_keys(None, label, settings))

    assert doubts(draft("died")) == ["follow-up-time"]
    with pytest.raises(InputError, match=r"data.horizons"):
        draft("died", "data.time=fu_days")
    with pytest.raises(InputError, match="calc field"):
        draft("died", "data.time=seen", "data.horizons=365")
    timed = draft("died", "data.time=fu_days", "data.horizons=365", "data.missing.fu_days=9999")
    assert timed.schema.classes == {"censored": ("2",), "event": ("1",)} and not doubts(timed)
    assert "fu_days" not in names(timed.schema) and timed.schema.outcome_missing == ("9999",)
    with pytest.raises(InputError, match=r"data.outcome=number"):
        draft("mood")
    mood = draft("mood", "data.outcome=number").schema
    assert (mood.label_centre, mood.label_scale, mood.classes) == (50, 25, {})


def test_images_in_a_table_take_both_outcomes_and_an_archive_a_number(tmp_path):
    (images, _), table = scans(80), followed(rows=80)
    for at, image in enumerate(images):
        write_png(tmp_path / str(at), image)
    header, *rows = rows_of(table | {"path": [f"{at}.png" for at in range(80)]})
    rows[0][header.index("days")] = ""
    write_table(listed := tmp_path / "list.csv", header, rows)
    timed = draft_images(listed, "data.kind=image", "data.label=died", "data.time=days")
    assert timed.test_set.labels.T.tolist() == [table["days"][1:], table["died"][1:]]
    assert timed.test_set.left_out.no_label.rows == 1 and not doubts(timed)
    number = draft_images(listed, "data.label=stay", "data.outcome=number")
    assert number.test_set.labels.tolist() == table["stay"] and not doubts(number)
    labels = np.float32(np.linspace(1.001, 9.001, 81)[:80])
    np.savez(archive := tmp_path / "set.npz", images=images, labels=labels)
    packed = draft_images(archive, "data.outcome=number")
    assert np.float32(packed.test_set.labels).tolist() == labels.tolist()
    with pytest.raises(InputError, match="follow-up time for each image"):
        check_data(archive, timed.study.data)


@pytest.mark.parametrize(
    ("file", "site", "wrong", "name", "right"),
    [
        ("data/tcga-brca/brca.csv", "region", "data.label=E", "follow-up-time", "data.time=T"),
        (
            "data/arizona/azpro.csv",
            "hospital",
            "data.label=los",
            "continuous-label",
            "data.outcome=number",
        ),
    ],
)
def test_real_outcomes_stop_a_draft_of_classes_and_then_raise_no_doubt(
    save, file, site, wrong, name, right
):
    path, settings = shared(file), [f"data.ignore={site}", wrong]
    stopped = draft_codebook(path, chosen_keys(None, None, settings))
    assert doubts(stopped) == [name] and right in finding(stopped, name).remedy
    draft = draft_codebook(path, chosen_keys(None, None, [*settings, right]))
    assert not doubts(draft)
    header, *rows = csv.reader(path.read_text().splitlines())
    for each in {row[-1] for row in rows}:
        own = save([header, *(row for row in rows if row[-1] == each)])
        assert not doubts(check_data(own, draft.schema)), each


@pytest.mark.parametrize(
    ("label", "name", "is_doubt"),
    [("E", "T", True), ("ill", "os_months", True), ("ill", "T", False), ("died", "age", False)],
)
def test_a_written_codebook_is_stopped_at_a_time_among_its_features(label, name, is_doubt):
    feature = {"name": name, "kind": "number", "centre": 40, "scale": 20}
    data = {"label": label, "classes": [0, 1], "features": [feature]}
    found = draft_judged_study({"sites": ["a", "b", "c"], "data": data}).findings
    assert [each.name for each in found if each.is_doubt] == ["follow-up-time"] * is_doubt
