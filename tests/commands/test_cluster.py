import asyncio

import pytest

from coordinator.service import CoordinatorService
from safe_tui.steps.lineup import Lineup
from tests.valuation.test_cluster import cluster  # noqa: F401 - a fixture


async def test_the_coordinator_values_on_a_cluster(consortium, cluster):  # noqa: F811
    (where, pids), study = cluster, consortium("training.rounds=1")
    service = CoordinatorService(study.home, where)
    coordinator = asyncio.create_task(service.run())
    await study.enter(*study.sites)
    await asyncio.gather(coordinator, *map(study.agent, study.sites))
    assert {w.pid for w in service._progress().valuation.workers if w.shards_done} & set(pids)
    assert study.state().ending.assessment.valuation.exact


@pytest.mark.parametrize(("given", "used"), [(None, 200), (1, 1)])
async def test_run_can_override_the_workers_of_a_frozen_study(consortium, monkeypatch, given, used):
    study = consortium("training.rounds=1", "valuation.workers=200", sites=("north", "south"))
    asked, assess = [], Lineup.assess

    def noted(lineup, game, **options):
        asked.append(options.get("workers"))
        return assess(lineup, game, **options)

    monkeypatch.setattr(Lineup, "assess", noted)
    coordinator = asyncio.create_task(CoordinatorService(study.home, workers=given).run())
    await study.enter(*study.sites)
    await asyncio.gather(coordinator, *map(study.agent, study.sites))
    assert asked[0] == used
