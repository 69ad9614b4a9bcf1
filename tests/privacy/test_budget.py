"""The privacy budget, through retries, restarts and later studies."""

import asyncio
import json

import pytest

from institution_agent.commands import consent, joining
from institution_agent.learner import Learner
from institution_agent.privacy.budget import budget_lines, spent_by
from institution_agent.privacy.policy import PolicyError
from safe_tui.audit.auditing import audit
from safe_tui.errors import InputError
from safe_tui.learning.private.accounting import spent
from tests.consortium import SITES, TRAINING_FIRST, call, until, write_patients
from tests.privacy.dropouts import fall_silent

PRIVATE = ("privacy.epsilon=2", "training.rounds=2")
TWO = SITES[:2]


def declared(state, site):
    return [each.answers[site].upload.spent for each in state.rounds.values()]


async def test_it_is_journalled_before_an_upload_and_a_retry_spends_and_reveals_no_more(consortium):
    study, tries = consortium(*PRIVATE, sites=TWO), []
    home = study.agent_home("north")

    async def lost(call):
        if call.sealed and call.site == "north":
            tries.append((call.entry, spent_by(home).epsilon, call.statement.spent.epsilon))
            if len(tries) == 1:
                raise OSError("power cut")
        return await call.send()

    study.network = lost
    async with study.coordinator():
        await study.enter(*TWO)
        with pytest.raises(OSError, match="power cut"):
            await study.agent("north")
        await asyncio.gather(*map(study.agent, TWO))
    state = study.state()
    assert tries[0] == tries[1] and all(journalled == told for _, journalled, told in tries)
    due = [spent(state.study, 40, {"update": u, "head": h}) for u, h in ((0, 1), (1, 1), (2, 1))]
    assert [each.epsilon for each in declared(state, "north")] == due
    assert 0 < due[0] < due[1] < due[2] <= 2
    report = audit(await asyncio.to_thread(study.export, "bundle"), study.test)
    assert report.ok and any("epsilons" in line for line in report.asserted)
    status = json.loads(call("agent", "status", home.path, "--json").stdout)
    assert status["privacy_spent"]["epsilon"] == status["sites"][0]["spent"]["epsilon"] == due[2]


async def test_a_round_that_starts_again_masks_the_same_noisy_update(consortium):
    study = consortium(*PRIVATE, "training.rounds=1", sites=(*SITES, "west"))
    trained = []

    class Counting(Learner):
        def answer(self, step, *rest):
            trained.append((self.site, step.name))
            return super().answer(step, *rest)

    study.learner, back = Counting, fall_silent(study, ["west"], "update")
    async with study.coordinator():
        await study.enter(*study.sites)
        agents = asyncio.gather(*map(study.agent, study.sites), return_exceptions=True)
        await until(lambda: study.live.training and study.live.awaited == ("west",))
        await study.admin("revoke", "west")
        back.set()
        await agents
    assert (study.live.phase, study.live.training[0].opened.attempt) == ("finished", 2)
    assert trained.count(("north", "update")) == 1
    assert spent_by(study.agent_home("north")).epsilon == spent(
        study.live.study, 40, {"update": 1, "head": 1}
    )


async def test_it_adds_up_over_studies_until_the_policy_refuses(consortium):
    study = consortium(*TRAINING_FIRST, "training.rounds=1", sites=TWO)
    home = study.agent_home("north")
    await study.run()
    home.policy_file.write_text("max_epsilon = 5")
    for number in (1, 2):
        study.draft(*PRIVATE)
        last = declared(await study.run(invite=False), "north")[-1]
        assert last.in_all == pytest.approx(number * last.epsilon)
    total = spent_by(home)
    assert (total.epsilon, total.delta, total.studies, total.uncovered) == (last.in_all, 2e-5, 2, 1)
    study.draft(*PRIVATE)
    async with study.coordinator():
        # Another file is no proof of other patients.
        write_patients(study.data["north"], 60, seed=5)
        with pytest.raises(PolicyError, match="earlier ones have spent"):
            await study.enter("north", invite=False)
        await joining.join(home, None, study.data["north"], cohort="children")
        await asyncio.to_thread(consent.approve, home, study.live.digest)
        assert spent_by(home).studies == 0
        with pytest.raises(InputError, match="counted under the cohort 'children'"):
            await joining.join(home, None, study.data["north"], cohort="fresh start")


async def test_the_row_count_cannot_change_once_training_has_begun(consortium):
    study = consortium(*PRIVATE, sites=TWO)
    training = study.hold_training()
    async with study.coordinator():
        await study.enter(*TWO)
        north = asyncio.create_task(study.agent("north"))
        await until(lambda: training.rows)  # and nothing has been spent yet
        write_patients(study.data["north"], 60, seed=5)
        with pytest.raises(InputError, match="being spent on 40 rows"):
            await asyncio.to_thread(consent.approve, study.agent_home("north"), study.live.digest)
        training.go_on.set()
        north.cancel()
        await asyncio.wait([north])


def test_a_default_study_spends_the_heads_budget_and_says_that_the_rest_is_not_covered(finished):
    head, *updates = declared(finished.state(), "north")
    assert (head.epsilon, head.in_all, updates) == (8, 8, [None] * 3)
    assert list(budget_lines(spent_by(finished.agent_home("north")))) == [
        "epsilon 8 at delta 1e-05, over 1 study",
        "not covered: what left without noise, in 1 study",
    ]
