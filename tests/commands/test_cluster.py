import asyncio

import pytest

from coordinator.home import CoordinatorProgress
from safe_tui.steps.lineup import Lineup
from tests.consortium import until
from tests.valuation.test_cluster import cluster  # noqa: F401 - a fixture


@pytest.mark.slow
async def test_the_coordinator_values_on_a_cluster(consortium, cluster):  # noqa: F811
    (where, pids), study = cluster, consortium("training.rounds=1")
    async with study.coordinator(cluster=where):
        await study.enter(*study.sites)
        await asyncio.gather(*map(study.agent, study.sites))

        def at_work():
            shown = CoordinatorProgress.of(study.home).valuation
            return {worker.pid for worker in shown.workers if worker.shards_done} if shown else ()

        await until(at_work)
        assert at_work() & set(pids)
    assert study.state().ending.assessment.valuation.exact


@pytest.mark.parametrize(("given", "used"), [(None, 200), (1, 1)])
async def test_run_can_override_the_workers_of_a_frozen_study(consortium, monkeypatch, given, used):
    study = consortium("training.rounds=1", "valuation.workers=200", sites=("north", "south"))
    asked, assess = [], Lineup.appraise

    def noted(lineup, game, **options):
        asked.append(options.get("workers"))
        return assess(lineup, game, **options)

    monkeypatch.setattr(Lineup, "appraise", noted)
    async with study.coordinator(workers=given):
        await study.enter(*study.sites)
        await asyncio.gather(*map(study.agent, study.sites))
    assert asked[0] == used
