"""Whole studies under seeded schedules of lost, late and repeated messages, and crashes."""

from collections import Counter
from contextlib import closing

import pytest

from institution_agent.commands.sent import account
from safe_tui.ledger.store import Ledger
from safe_tui.models import tensors
from safe_tui.models.fixed_point import WEIGHTS
from safe_tui.protocol import replay
from tests.consortium import PLAIN, QuickLearner
from tests.faults.schedules import COORDINATOR_CRASH, MISHAPS, Schedule, run_all
from tests.privacy.dropouts import FOUR

SWEEP = pytest.mark.slow, pytest.mark.timeout(900)


@pytest.fixture(params=[range(1, 3), pytest.param(range(3, 27), marks=SWEEP)], ids=len)
def seeds(request):
    return request.param


def is_sweep(seeds):
    """Whether there are so many schedules that each kind of trouble is sure to come up."""
    return len(seeds) > 20


def entries(folder):
    with closing(Ledger(folder.ledger)) as ledger:
        return list(ledger.entries(0, 1000))


def facts(study):
    """What the ledger says, without the keys, salts and times that differ in every study."""
    statements = (replay.decode(entry)[1] for entry in entries(study.home.current_study()))
    return Counter(
        tuple(getattr(each, name, None) for name in ("kind", "stage", "site", "round", "model"))
        for each in statements
    )


def result(study):
    ending = study.state().ending
    return ending.model, ending.games, ending.assessment


async def test_every_schedule_ends_as_the_unbroken_one_with_each_fact_once(tmp_path, seeds):
    unbroken, *broken = await run_all(
        Schedule(tmp_path, seed, seed and 0.15 + 0.05 * (seed % 3), PLAIN) for seed in (0, *seeds)
    )
    assert (set(facts(unbroken.study).values()), unbroken.mishaps) == ({1}, {})
    for schedule in broken:
        study = schedule.study
        assert result(study) == result(unbroken.study), schedule.seed
        assert facts(study) == facts(unbroken.study), schedule.seed
        for home in map(study.agent_home, study.sites):
            assert entries(home.joined()) == entries(study.home.current_study())
            sent = account(home)
            kinds = [each.kind for each in sent.sent]
            assert sent.reconciled and kinds == [
                "enrolment",
                "approval",
                "head",
                "update",
                "update",
            ]
    mishaps = sum((each.mishaps for each in broken), Counter())
    assert set(mishaps) == {*MISHAPS, COORDINATOR_CRASH} if is_sweep(seeds) else mishaps


async def test_with_a_quorum_every_schedule_finishes_and_accounts_for_every_site(tmp_path, seeds):
    settings, absences = (PLAIN, "training.quorum=2"), 0
    for schedule in await run_all(Schedule(tmp_path, seed, 0.25, *settings) for seed in seeds):
        state = schedule.study.state()
        assert (state.phase, set(facts(schedule.study).values())) == ("finished", {1}), (
            schedule.seed
        )
        for each in state.rounds.values():
            assert len(each.counted) >= 2
            assert sorted([*each.counted, *each.absent]) == sorted(each.opened.asked)
            absences += len(each.closed.absent)
    assert absences or not is_sweep(seeds)


@pytest.mark.parametrize("quorum", [4, 3])
async def test_every_schedule_of_secure_rounds_gives_the_survivors_sum_and_exposes_nobody(
    tmp_path, seeds, quorum
):
    restarts = absences = 0
    for schedule in await run_all(
        Schedule(tmp_path, seed, 0.06 + 0.03 * (seed % 3), f"training.quorum={quorum}", sites=FOUR)
        for seed in seeds
    ):
        state, store = schedule.study.state(), schedule.study.home.current_study().tensors
        assert state.phase == "finished", schedule.seed
        for each in state.training:
            asked = each.step, each.number, {n: store.load(d) for n, d in each.inputs.items()}, None
            updates = [
                (QuickLearner(state.study, site, None, None).answer(*asked), answer.rows)
                for site, answer in each.counted.items()
            ]
            assert store.read(each.combined.model) == tensors.encode(WEIGHTS.total(updates))
            assert len(updates) >= quorum
            told = [reveal for reveal in schedule.revealed if reveal.round == each.number]
            assert {(r.attempt, *r.seeds) for r in told} == {(each.opened.attempt, *each.counted)}
            assert not any(reveal.mask_keys.keys() & each.counted.keys() for reveal in told)
            restarts += each.opened.attempt - 1
            absences += len(each.closed.absent)
    assert quorum == 3 or not absences
    if is_sweep(seeds):
        assert absences if quorum == 3 else restarts
