"""Table 1 reads the same everywhere, and the study's names in it stay text."""

import asyncio
import csv
import html
from dataclasses import replace

import pytest

from coordinator.screens.app import CoordinatorApp
from institution_agent.screens.app import AgentApp
from safe_tui.data import write_table
from safe_tui.homes.status import status_lines
from safe_tui.homes.table_1 import table_1_json, table_1_lines
from safe_tui.ui.console import Snapshot
from safe_tui.ui.frame import Frame
from safe_tui.ui.table_1 import TableOneView
from tests.consortium import SITES, Consortium
from tests.screens.driving import LARGE, SMALL, shows
from tests.table_1.test_studies import TABLE, Describing

ODD, FORMULA = "<b>[/x]", "=1+1"


def write_visits(path, first, count):
    """Two rows a patient. Of each 60 patients, one has no ward and one has no age."""
    rows = [
        (
            f"p{n}",
            "" if n % 60 == 1 else str(40 + n % 41 + visit),
            "" if n % 60 == 0 else [FORMULA, "day", "night"][n % 3],
            str(n % 2),
            "ill" if n % 4 == 0 else "well",
        )
        for n in range(first, first + count)
        for visit in range(2)
    ]
    write_table(path, ["id", "age", ODD, "smokes", "outcome"], rows)
    return path


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("visits")
    data = {site: write_visits(folder / f"{site}.csv", 60 * n, 60) for n, site in enumerate(SITES)}
    test = write_visits(folder / "test.csv", 600, 120)
    study = Consortium(folder, *TABLE, "data.patient=id", test=test, data=data, learner=Describing)
    asyncio.run(study.run())
    return study


def test_status_shows_the_table_with_small_counts_joined(study):
    lines = status_lines(study.state("north"), study.agent_home("north").joined())
    text = "\n".join(" ".join(line.split()) for line in lines)
    assert (
        "Patients 180\nRows 360\nOutcome\nwell 135 (75%)\nill 45 (25%)\n"
        f"age 59 (12) under 10\n{ODD} withheld\n{FORMULA} 57 (32%)\nday 60 (33%)\n"
        "Together: night, missing 63 (35%)\nsmokes 0\n0 90 (50%)\n1 90 (50%)\n"
    ) in text
    assert "described by the first" in text.replace("\n", " ")


def test_the_json_has_null_for_what_is_withheld(study):
    assert table_1_json(study.state())["columns"][:2] == [
        {"name": "age", "missing": None, "mean": 59, "sd": 12},
        {"name": ODD, "missing": None, "counts": {FORMULA: 57, "day": 60, "night": None}},
    ]


def test_both_sides_save_a_spreadsheet_that_runs_no_formula(study):
    folders = study.home.current_study(), study.agent_home("north").joined()
    first, second = ((each.results / "table-1.csv").read_text() for each in folders)
    rows = list(csv.reader(first.splitlines()))
    assert first == second and [ODD, f"'{FORMULA}", "57", "", "", "", "57 (32%)"] in rows
    assert ["age", "", "", "59.0", "12.0", "", "59 (12)"] in rows


def test_the_report_has_the_table_and_no_markup_of_the_study(study):
    page = (study.home.current_study().results / "report.html").read_text()
    assert f">{html.escape(ODD)}</th>" in page and ODD not in page
    assert '>age</th><td class="number">59 (12)</td><td class="number">under 10</td>' in page


def test_a_signed_table_of_another_shape_is_not_shown(study):
    state = study.state()
    done = state.rounds["description", 1]
    age, ward, smokes = done.combined.table.columns
    for columns in (ward, smokes), (ward, age, smokes):
        table = done.combined.table.model_copy(update={"columns": columns})
        combined = done.combined.model_copy(update={"table": table})
        state.rounds["description", 1] = replace(done, combined=combined)
        assert "There is no Table 1" in next(table_1_lines(state))


async def test_the_view_shows_the_table_once_it_is_there(study):
    state, view = study.state(), TableOneView()
    app = Frame([view], Snapshot(replace(state, rounds={}, ending=None), (), None))
    async with app.run_test(size=LARGE):
        await app.open(view)
        await shows(app, "Table 1 comes before training")
        view.show(Snapshot(state, (), None))
        await shows(app, "age 59 (12) under 10", f"{ODD} withheld", "test patients")


@pytest.mark.parametrize("site", [None, "north"])
async def test_each_console_has_the_view(study, site):
    app = AgentApp(study.agent_home(site)) if site else CoordinatorApp(study.home)
    key = 1 + [each.LABEL for each in app.views].index("Table 1")
    async with app.run_test(size=SMALL) as pilot:
        await shows(app, f"{key} Table 1")
        await pilot.press(str(key))
        await shows(app, "age 59 (12) under 10", "test patients")
