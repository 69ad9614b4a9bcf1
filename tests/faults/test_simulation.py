"""Whole studies under seeded schedules of lost, late and repeated messages, and crashes."""

from collections import Counter

import numpy as np
import pytest

from safe_tui.models.fixed_point import WEIGHTS
from tests.faults.world import World, trained


def frozen_with(finished, secure=False, **rules):
    frozen = finished.state().frozen
    training = frozen.study.training.model_copy(update={"rounds": 2, **rules})
    changes = {"training": training}
    if secure:
        changes["privacy"] = frozen.study.privacy.model_copy(update={"secure_aggregation": True})
        changes["sites"] = (*frozen.study.sites, "west")
    return frozen.model_copy(update={"study": frozen.study.model_copy(update=changes)})


def facts(ledger):
    return Counter(statement.model_dump_json() for statement in ledger)


def test_every_schedule_ends_as_the_unbroken_one_with_each_fact_once(finished):
    frozen, mishaps = frozen_with(finished, round_timeout=1.0), Counter()
    unbroken = World(frozen, 0, unkindness=0)
    ending = unbroken.run().ending
    assert set(facts(unbroken.ledger).values()) == {1}
    for seed in range(2000):
        world = World(frozen, seed, unkindness=0.03 * (1 + seed % 5))
        assert world.run().ending == ending, seed
        assert facts(world.ledger) == facts(unbroken.ledger), seed
        assert all(site.ledger == world.ledger and len(site.journal) == 4 for site in world.sites)
        mishaps += world.mishaps
    assert len(mishaps) == 4 and min(mishaps.values()) > 2000


def test_with_a_quorum_every_schedule_finishes_and_accounts_for_every_site(finished):
    frozen, absences = frozen_with(finished, quorum=2, round_timeout=3.0), 0
    for seed in range(500):
        world = World(frozen, seed, unkindness=0.1)
        state = world.run()
        assert (state.phase, set(facts(world.ledger).values())) == ("finished", {1}), seed
        for each in state.rounds.values():
            assert len(each.counted) >= 2
            assert sorted([*each.counted, *each.closed.absent]) == sorted(each.opened.asked)
            absences += len(each.closed.absent)
    assert absences > 100


@pytest.mark.parametrize("quorum", [None, 3])
def test_every_schedule_of_secure_rounds_gives_the_survivors_sum_and_exposes_nobody(
    finished, quorum
):
    frozen = frozen_with(finished, secure=True, quorum=quorum, round_timeout=6.0)
    restarts = absences = 0
    for seed in range(30):
        world = World(frozen, seed, unkindness=0.03 * (seed % 5))
        state = world.run()
        assert state.phase == "finished", seed
        for each in state.training:
            parent = world.store[each.opened.parent]
            updates = [(trained(parent, s, each.opened), a.rows) for s, a in each.counted.items()]
            due = WEIGHTS.total(updates)["w"]
            np.testing.assert_array_equal(world.store[each.combined.model]["w"], due)
            assert len(updates) >= (quorum or 4)
            told = [reveal for reveal in world.revealed if reveal.round == each.opened.round]
            assert {(r.attempt, *r.seeds) for r in told} == {(each.opened.attempt, *each.counted)}
            assert not any(reveal.mask_keys.keys() & each.counted.keys() for reveal in told)
            restarts += each.opened.attempt - 1
            absences += len(each.closed.absent)
    assert restarts > 5 and (absences > 5) == bool(quorum)
