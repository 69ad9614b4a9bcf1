"""A step is added from this file alone."""

import asyncio

import numpy as np
import pytest

from institution_agent.commands.checking import check_site
from institution_agent.commands.sent import account, account_lines, content
from institution_agent.privacy.one_sum import SecondSumError
from institution_agent.privacy.policy import PolicyError
from institution_agent.terms import terms
from safe_tui.audit.auditing import audit
from safe_tui.errors import AccessError, InputError, OutOfTurnError
from safe_tui.models.fixed_point import Scale
from safe_tui.protocol.secure import messages
from safe_tui.protocol.secure.party import Party
from safe_tui.simulation.running import run_study
from safe_tui.simulation.scenario import Source, prepare
from safe_tui.steps import STEPS, Step, SummedStep
from safe_tui.steps.step import When
from safe_tui.study.file import chosen_keys
from tests.consortium import PLAIN, SITES, running, until, write_patients

LONG = 5_000
"""Far more numbers than the model has."""


class Tally(SummedStep):
    name, label, phase = "tally", "Tally", "tallying"
    when = When.BEFORE_TRAINING
    scale = Scale(bits=2, limit=2**50)
    publishes = "tally"
    layout = {"counts": ("float64", (LONG,))}  # noqa: RUF012
    runs, leaves = "a count of the rows", "a tally"

    def make(self, work):
        return {"counts": len(work.data.labels) * (2.0**40 + np.arange(LONG) / 4)}


class Echo(Step):
    name, label, phase = "echo", "Echo", "echoing"
    when = When.AFTER_TRAINING
    scale, layout, reads = Scale(bits=2, limit=2**52), Tally.layout, ("tally",)
    runs, leaves = "nothing much", "an echo of the tally"

    def make(self, work):
        return work.inputs["tally"]


@pytest.fixture
def tally(monkeypatch):
    monkeypatch.setitem(STEPS, "tally", Tally)


async def test_a_vector_is_summed_in_secret_and_shows_wherever_people_look(
    tally, consortium, monkeypatch, tmp_path
):
    monkeypatch.setitem(STEPS, "echo", Echo)
    # The usual test set has a row like one of south's, which `simulate` would leave out.
    study = consortium("training.rounds=1", test=write_patients(tmp_path / "t.csv", 120, seed=12))
    state, home = await study.run(), study.agent_home("north")
    assert [name for name, _ in state.rounds] == ["head", "tally", "update", "echo"]
    assert all(each.upload.masked for each in state.rounds["tally", 1].counted.values())

    approval = terms(state, "")
    assert approval["Runs here"][1] == "2. A count of the rows."
    assert approval["Runs here"][2].startswith("3. A network")
    assert "- A tally." in approval["Leaves here"]
    assert "Each tally is masked" in approval["Who reads it"][1]
    assert "The tally: 40,000 bytes" in "\n".join(check_site(home).preview)

    sent, unit = account(home), 2.0**40 + np.arange(LONG) / 4
    assert sent.reconciled and "Each tally holds: counts 5000" in account_lines(sent)
    items = {each.kind: content(home, each.number) for each in sent.sent if each.shapes}
    assert items["tally"]["counts"] == (40 * unit).tolist()
    assert items["echo"]["counts"] == ((40 + 70 + 100) * unit).tolist()

    report = audit(await asyncio.to_thread(study.export, "bundle"), study.test)
    assert report.ok and "Each tally is the one that the ledger names." in report.proved
    assert "Each echo is the one that its site signed." in report.proved
    assert "Each sum: under secure aggregation no tally can be read." in report.asserted

    source = Source([study.data[site] for site in SITES], "sites", test=study.test)
    simulated = run_study(prepare(source, chosen_keys(None, "outcome", ["training.rounds=1"])))
    assert simulated.played.published["tally"]["counts"].tolist() == items["echo"]["counts"]
    assert simulated.model_digest == state.model


async def test_masks_and_messages_of_one_step_serve_in_no_other(tally, consortium):
    study = consortium("training.rounds=1")
    state = await study.run()
    summed, trained = (state.rounds[name, 1].attempt for name in ("tally", "update"))
    assert summed.purpose("own mask") != trained.purpose("own mask")
    party = Party.begin(summed, "north", study.agent_home("north").identity().signing_key)
    assert not party.is_in(trained)
    with pytest.raises(OutOfTurnError, match="another round"):
        messages.read(party.message, trained)


async def test_a_sum_that_is_not_published_stays_with_the_coordinator(
    tally, consortium, monkeypatch
):
    monkeypatch.setattr(Tally, "publishes", None)
    study = consortium("training.rounds=1")
    digest = (await study.run()).rounds["tally", 1].combined.output
    assert not list((await asyncio.to_thread(study.export, "bundle")).rglob(f"{digest}*"))
    async with study.coordinator(), study.by_hand("north") as (_, link):
        with pytest.raises(AccessError, match="no such file"):
            await link.download(study.live.frozen.id, digest, 10**6)


async def test_a_site_joins_no_second_sum_of_a_step_from_one_start(tally, consortium):
    study = consortium("training.rounds=1", sites=(*SITES, "west"))
    await study.run()
    study.sites = SITES
    study.draft("training.seed=0")
    async with study.coordinator():
        await study.enter(*SITES, invite=False)
        ends = await asyncio.gather(*map(study.agent, SITES), return_exceptions=True)
        assert [type(end) for end in ends] == [SecondSumError] * 3
        assert study.live.phase == "tallying"


def test_a_step_that_the_budget_does_not_cover_is_refused_by_name(tally, consortium):
    with pytest.raises(InputError, match="does not cover the tally"):
        consortium("privacy.epsilon=8")


async def test_heads_that_come_first_end_neither_the_rounds_nor_invitations_nor_the_policy(
    consortium,
):
    study = consortium(PLAIN)
    async with study.coordinator():
        await study.enter(*SITES)
        async with running(study.agent("south")), running(study.agent("east")):
            await until(lambda: study.live.phase == "heads" and study.live.awaited == ("north",))
            await study.admin("invite", "west")
            (policy := study.agent_home("north").policy_file).write_text("min_other_sites = 9")
            with pytest.raises(PolicyError, match="min_other_sites"):
                await study.agent("north")
            policy.unlink()
            await study.agent("north")
    assert (study.live.phase, len(study.live.training)) == ("finished", 3)
    assert list(study.live.valued) == list(SITES)
