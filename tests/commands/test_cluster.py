import asyncio

from coordinator.service import CoordinatorService
from tests.valuation.test_cluster import cluster  # noqa: F401 - a fixture


async def test_the_coordinator_values_on_a_cluster(consortium, cluster):  # noqa: F811
    (where, pids), study = cluster, consortium("training.rounds=1")
    service = CoordinatorService(study.home, where)
    coordinator = asyncio.create_task(service.run())
    await study.enter(*study.sites)
    await asyncio.gather(coordinator, *map(study.agent, study.sites))
    assert {w.pid for w in service._progress().valuation.workers if w.shards_done} & set(pids)
    assert study.state().ending.assessment.valuation.exact
