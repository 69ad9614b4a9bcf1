"""A patient is at one site or in the test set, and test rows never train."""

import subprocess
import sys
from typing import get_args

import numpy as np
import pytest

from safe_tui.audit import layout
from safe_tui.simulation import Split
from safe_tui.simulation.scenario import Source, prepare
from safe_tui.valuation import Game, score
from tests.consortium import call
from tests.data.cohorts import cohort, normal, rows_of, with_visits
from tests.shared_data import shared

MADE_UP = [name for name in get_args(Split) if name != "sites"]


def assert_apart(scenario):
    ids = [np.unique(each.patients) for each in (scenario.test, *scenario.sites.values())]
    assert np.unique(np.concatenate(ids)).size == sum(map(len, ids))


@pytest.mark.parametrize("split", MADE_UP)
def test_each_split_deals_whole_patients_and_mislabels_them_whole(split, save):
    file = save(rows_of(with_visits(0, 300, 4)))
    scenario = prepare(Source([file], split, 3, most_rows=601, most_test_rows=201), {})
    assert_apart(scenario)
    assert len(scenario.test.labels) == 200
    for data in scenario.test, *scenario.sites.values():
        assert set(np.bincount(data.patient_of_row)) == {4}
        assert len(data.one_label_each()) == data.patient_count


def test_a_patient_of_two_sites_is_held_back_at_both(save):
    table = with_visits(0, 200, 2) | {"hospital": ["north", "south"] * 200}
    scenario = prepare(Source([save(rows_of(table))], "sites", site_column="hospital"), {})
    assert (scenario.test.patient_count, scenario.rows) == (40, {"north": 160, "south": 160})


def test_a_few_patients_with_a_second_row_are_enough_to_deal_by_patient(save):
    table = with_visits(0, 300, 1)
    table["patient_id"][:2] = table["patient_id"][2:4]
    scenario = prepare(Source([save(rows_of(table))], "iid", 2), {})
    assert scenario.study.data.patient == "patient_id"
    assert_apart(scenario)


def test_the_test_set_takes_more_than_a_fifth_where_its_classes_need_that(save):
    lines, file = [], save(rows_of(with_visits(0, 60, 5)))
    scenario = prepare(
        Source([file], "iid", 2), {"data": {"ignore": "sex"}}, lambda *more: lines.extend(more)
    )
    assert np.bincount(scenario.test.one_label_each()).tolist() == [10, 10]
    assert any("20 of the 60 patients are held back" in line for line in lines)


def test_a_site_that_kept_the_test_rows_trains_without_them(save):
    test, north, south = (rows_of(cohort(seed, pulse=normal(78, 13))) for seed in range(3))
    files = [save(north), save(north + test[1:]), save(south)]
    clean, kept, _ = prepare(Source(files, "sites", test=save(test)), {}).sites.values()
    assert kept.digest(b"") == clean.digest(b"")


@pytest.fixture(scope="module")
def field_cases(tmp_path_factory):
    out = tmp_path_factory.mktemp("field-cases")
    command = [sys.executable, "-B", shared("field-cases/make_tables.py"), out]
    subprocess.run(command, check=True, capture_output=True)
    return out


def test_a_label_drawn_by_lot_for_each_patient_cannot_be_learnt(field_cases, tmp_path):
    visits, out = field_cases / "rows-per-patient" / "visits.csv", tmp_path / "out"
    call("safe", "demo", "--headless", "--data", visits, "--sites", 3, "--out", out)
    game = Game.load(out / "bundle" / layout.GAME)
    assert game.patient_of_row.max() == 19
    assert score(game, metric="auroc") == pytest.approx(0.5, abs=0.2)
    files = (each for each in out.rglob("*") if each.is_file())
    assert all(out / "data" in each.parents for each in files if b"TEST-0" in each.read_bytes())


def test_the_field_case_of_test_rows_at_a_site(field_cases):
    folder, lines = field_cases / "test-rows-at-site", []
    files = [folder / f"{name}.csv" for name in ("south", "north", "north-with-test")]
    source = Source(files, "sites", test=folder / "test.csv")
    sites = prepare(source, {}, lambda *more: lines.extend(more)).sites
    assert sites["north-with-test"].digest(b"") == sites["north"].digest(b"")
    assert any("north-with-test: 200 of 400 rows are in the test set" in line for line in lines)
