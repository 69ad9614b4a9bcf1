"""A site's gain counts by the part of the training that it answered."""

import asyncio
import csv

import pytest

from safe_tui.audit.auditing import audit
from safe_tui.homes.results import save_results
from safe_tui.homes.status import result_lines, split_budget
from safe_tui.protocol.attendance import part_of, took_part
from safe_tui.report.page import render_report
from tests.consortium import PLAIN, SITES, QuickLearner, running, seeded_keys, until


async def test_a_site_that_comes_late_is_paid_for_its_rounds_alone(consortium):
    settings = PLAIN, "privacy.epsilon=false", "valuation.per=patient"
    study, go_on = consortium(*settings, sites=SITES[:2]), asyncio.Event()
    study.keys = {site: seeded_keys(site) for site in SITES}

    async def network(call):
        if call.statement and (call.statement.kind, call.statement.round) == ("update", 2):
            await go_on.wait()
        return await call.send()

    study.network = network
    async with study.coordinator():
        await study.enter("north", "south")
        early = asyncio.gather(study.agent("north"), study.agent("south"))
        await until(lambda: len(study.live.training) == 2)
        await study.admin("invite", "east")
        await study.enter("east")
        async with running(study.agent("east")) as east:
            await until(lambda: "east" in study.live.valued)
            go_on.set()
            await asyncio.gather(early, east)
    state, folder = study.state(), study.home.current_study()
    found = state.ending.assessment
    north, _, east = found.sites
    assert [site.took_part for site in found.sites] == [1, 1, 1 / 3]
    assert east.share / north.share == pytest.approx(east.gain / 3 / north.gain)
    assert (found.valuation.per, east.share) == ("patient", east.per_patient.share)
    assert float(split_budget(state, "100")["east"]) == pytest.approx(100 * east.share, abs=0.01)
    assert any("east" in line and "took part  33%" in line for line in result_lines(state, folder))
    save_results(folder, state)
    *_, row = csv.DictReader((folder.results / "values.csv").read_text().splitlines())
    assert (float(row["took_part"]), float(row["share_high"])) == (1 / 3, east.share_interval[1])
    assert "Missed rounds count against east" in render_report(state, None, by_coordinator=True)
    assert audit(await asyncio.to_thread(study.export, "bundle"), study.test).ok


async def test_rounds_that_did_not_draw_a_site_do_not_count_and_owners_go_by_patients(consortium):
    owners = 'valuation.owners={trust = ["north", "east"]}'
    settings = PLAIN, "training.site_fraction=0.5", "training.rounds=4", owners
    state = await consortium(*settings, learner=QuickLearner).run()
    assert all(len(each.counted) == 2 for each in state.training)
    assert [site.took_part for site in state.ending.assessment.sites] == [1, 1]

    drawn = [each for each in state.training if "north" in each.counted]
    del drawn[0].counted["north"]
    north, east = (state.valued[site].patients for site in ("north", "east"))
    assert part_of(state, "north") * len(drawn) == len(drawn) - 1
    due = 1 - north / (north + east) / len(drawn)
    assert took_part(state) == {"trust": pytest.approx(due), "south": 1}
