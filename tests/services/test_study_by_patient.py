"""A study by patient, from the rows that a site gave to the audit."""

import asyncio

import numpy as np
import pytest

from institution_agent.commands import consent, joining
from institution_agent.commands.checking import check_site
from institution_agent.learner import Learner
from institution_agent.screens.welcome import WelcomeApp
from institution_agent.site import GaveError
from safe_tui.audit import layout
from safe_tui.errors import InputError
from safe_tui.findings import EXACT_UPLOADS
from safe_tui.valuation import Game
from tests.audit.forger import Forger
from tests.audit.test_dishonest_coordinator import lineup_of
from tests.consortium import SITES, call
from tests.data.cohorts import drafted, rows_of, with_visits
from tests.screens.driving import SMALL, shows
from tests.screens.test_agent import pick


@pytest.fixture
def study(consortium, save):
    """North gave the first visit of 20 of its 60 patients to the test set."""
    tables = {site: rows_of(with_visits(n, 60, 3, first=100 * n)) for n, site in enumerate(SITES)}
    given = tables["north"][:61:3]
    test = save([*given, *rows_of(with_visits(9, 60, 3, first=900))[1:]])
    data = {site: save(rows) for site, rows in tables.items()}
    made = consortium('valuation.test_from=["north"]', test=test, data=data)
    made.gave = save(given)
    return made


def test_a_patient_is_held_back_whole(save):
    draft = drafted(save, with_visits(0, 80, 3))
    learner = Learner.split(draft.study, "a", draft.test_set, 0.25)
    assert (learner.data.patient_count, learner.held_back.patient_count) == (60, 20)
    assert not np.isin(learner.data.patients, learner.held_back.patients).any()


async def test_a_site_that_gave_rows_shows_them_and_the_audit_goes_by_patient(study, tmp_path):
    home, data = study.agent_home("north"), study.data["north"]
    async with study.coordinator(farewell=60) as coordinator:
        state, _ = await study.join("north")
        assert "--gave FILE" in check_site(home).obstacles[0]
        with pytest.raises(GaveError):
            await asyncio.to_thread(consent.approve, home, state.digest)
        with pytest.raises(GaveError):
            await study.agent("north")
        flags = "--data", data, "--gave", study.gave, "--hold-back", 0.25
        said = (await asyncio.to_thread(call, "agent", "join", home.path, *flags)).stdout
        assert "60 of 180 rows are those of 20 test patients" in said
        assert "120 rows of 40 patients, of which 30 rows of 10 patients are held back" in said
        await joining.join(home, None, data)  # which forgets neither
        for site in SITES:
            await study.join(site)
            await asyncio.to_thread(
                consent.approve, study.agent_home(site), state.digest, EXACT_UPLOADS
            )
        await asyncio.gather(coordinator, *map(study.agent, SITES))
    study.bundle = await asyncio.to_thread(study.export, "bundle")
    north = study.state().members["north"]
    assert (north.rows, north.patients) == (90, 30)
    for folder in study.bundle, study.home.path, home.path:
        assert not any(b"MRN-" in each.read_bytes() for each in folder.rglob("*") if each.is_file())
    call("safe", "audit", study.bundle, "--test", study.test)

    # A coordinator that takes each row for a patient gets narrower intervals.
    honest, lineup = Game.load(study.bundle / layout.GAME), lineup_of(study)
    for number, patients in enumerate([None, np.arange(len(honest.labels))]):
        game, forger = (
            lineup.game(honest.probabilities, honest.labels, None, patients),
            Forger(study),
        )
        forger.change_game(game, lineup.assess(game))
        forged = forger.write(tmp_path / f"forged-{number}")
        assert "patient" in call("safe", "audit", forged, "--test", study.test, code=1).stdout


@pytest.mark.parametrize(("site", "keys"), [("north", ()), ("south", ("ctrl+g",))])
async def test_the_guided_path_asks_for_the_rows_that_a_site_gave(site, keys, study):
    home = study.agent_home(site)
    async with study.coordinator():
        app = WelcomeApp(home, study.folder)
        async with app.run_test(size=SMALL) as pilot:
            await pick(pilot, "step 1 of 5", study.home.invite_file(site).relative_to(study.folder))
            await shows(app, "[ ] This site gave rows")
            await pilot.press(*keys)
            await pick(pilot, "step 2 of 5", study.data[site].name)
            await pick(pilot, "Pick the rows that this site gave", study.gave.name)
            await shows(app, "The data fits the study", "test-rows")
    assert home.manifest().gave == study.gave


@pytest.mark.parametrize("sites", [SITES[:2], SITES], ids=["all is private", "the head is"])
async def test_one_patient_with_several_rows_is_never_taken_for_several(consortium, save, sites):
    rows = rows_of(with_visits(1, 400, 1))
    at = rows[0].index("patient_id")
    for row in rows[1:9]:
        row[at] = rows[1][at]
    test = save(rows_of(with_visits(9, 200, 1, first=900)))
    study = consortium(sites=sites, test=test, data={"north": save(rows)})
    async with study.coordinator():
        await study.join("north")
        with pytest.raises(InputError, match="repeated-patients"):
            await study.approve("north")
        if len(sites) == 2:
            with pytest.raises(InputError, match="would not hold for a patient"):
                await study.approve("north", "repeated-patients")
        else:
            await study.approve("north", "repeated-patients")
