"""The what-if view and the heat map, for a study of a number and one of survival."""

import numpy as np
import pytest

from coordinator.home import StudyFiles
from coordinator.screens.app import CoordinatorApp
from safe_tui.data import write_table
from safe_tui.valuation import Game, score
from tests.consortium import SITES, Consortium
from tests.learning.samples import NUMBER, SURVIVAL, rows_for, study_with
from tests.screens.driving import SMALL, shows


def write_rows(path, outcome, seed):
    data = rows_for(study_with(outcome), 200, seed)
    header = ["a", "b", "c", *["days"] * ("time" in outcome), "y", "sex"]
    figures = np.column_stack([data.inputs[:, ::2], data.labels]).tolist()
    rows = ([*(f"{x:.4g}" for x in row), "FM"[at % 2]] for at, row in enumerate(figures))
    write_table(path, header, rows)
    return path


@pytest.mark.parametrize(
    ("outcome", "settings", "heat"),
    [
        (NUMBER, ["data.outcome=number", "data.subgroup=sex"], "Value by subgroup"),
        (SURVIVAL, ["data.time=days"], "This outcome has no classes."),
    ],
    ids=["number", "survival"],
)
async def test_the_views_show_a_study_with_no_classes(tmp_path, outcome, settings, heat):
    names = "test", *SITES
    data = {name: write_rows(tmp_path / f"{name}.csv", outcome, n) for n, name in enumerate(names)}
    study = Consortium(tmp_path, *settings, test=data.pop("test"), data=data, label="y")
    result = (await study.run()).ending
    game = Game.load(StudyFiles(study.home.current_study().path).game(result.games[0]))
    _, *others = sorted(result.assessment.valuation.sites, key=lambda site: -site.value)
    without = score(game, [site.name for site in others], partners=study.state().study.partners)
    app = CoordinatorApp(study.home)
    async with app.run_test(size=SMALL) as pilot:
        await shows(app, "Exact Shapley values")
        await pilot.press("3")
        await shows(app, heat)
        await pilot.press("4")
        await shows(app, "3 of 3 ticked", f"Ticked sites {result.assessment.score:.4f}")
        await pilot.press("space")
        await shows(app, "2 of 3 ticked", f"Ticked sites {without:.4f}")
