"""Nobody reads one site's exact weights, whatever the coordinator drafts, unless it allows that."""

import asyncio
import itertools
import random
from types import SimpleNamespace

import pytest

from institution_agent.commands import consent
from institution_agent.commands.sent import account
from institution_agent.home import AgentProgress
from institution_agent.terms import terms
from safe_tui.errors import InputError
from safe_tui.findings import EXACT_UPLOADS
from safe_tui.protocol.exposure import describe_exposure, exposure
from safe_tui.steps.train import Train
from safe_tui.study.sections import PrivacySettings
from tests.consortium import (
    DISTILLED,
    NO_NOISE,
    PAPER,
    PLAIN,
    SITES,
    QuickLearner,
    call,
    running,
    until,
    write_patients,
)
from tests.learning.samples import study_of


def kinds_sent(study, site):
    return [each.kind for each in account(study.agent_home(site)).sent]


@pytest.mark.parametrize(
    ("settings", "sites", "exact"),
    [
        ([PLAIN], SITES, "update"),
        (["training.aggregation=clipped"], SITES, "update"),
        (["training.aggregation=median"], SITES, "update"),
        (["training.keep_updates=true"], SITES, "update"),
        (["training.site_fraction=0.75"], (*SITES, "west"), "update"),
        (["privacy.epsilon=11", PLAIN], SITES, "head and update"),
        (["heads.epsilon=1000"], SITES, "head"),
        (["privacy.delta=0.01"], SITES, "head"),
        ([DISTILLED], SITES, "head"),
        ([PAPER], SITES, "head"),
        ([NO_NOISE], SITES[:2], "update"),
        ([DISTILLED], SITES[:2], "head and update"),
    ],
)
async def test_a_study_that_reads_exact_weights_is_approved_only_by_name(
    consortium, settings, sites, exact
):
    study = consortium(*settings, sites=sites)
    assert f"exact {exact}, so every site must" in " ".join(study.draft(*settings).notices)
    async with study.coordinator():
        state, _ = await study.join("north")
        assert f"exact {exact} could be read" in terms(state, "")["Not hidden"][0]
        with pytest.raises(InputError, match=f"exact {exact} could be read.*--allow exact-uploads"):
            await study.approve("north")
        assert kinds_sent(study, "north") == ["enrolment"]
        await study.approve("north", EXACT_UPLOADS)
        assert study.live.members["north"].allowed == (EXACT_UPLOADS,)

        await study.join("south")
        study.agent_home("south").policy_file.write_text("allow_exact_uploads = true")
        await study.approve("south")
        assert study.live.members["south"].allowed == ("exact-uploads-by-policy",)


@pytest.mark.parametrize(
    ("settings", "sites"),
    [([], SITES), ([], SITES[:2]), ([PAPER, PLAIN, "privacy.epsilon=3"], SITES)],
)
async def test_masks_or_noise_need_no_flag(consortium, settings, sites):
    study = consortium("training.rounds=1", *settings, sites=sites)
    state = await study.run()
    assert state.phase == "finished" and not any(m.allowed for m in state.members.values())
    uploads = [a.upload for each in state.rounds.values() for a in each.answers.values()]
    assert len(uploads) == 2 * len(sites) and all(each.masked or each.spent for each in uploads)
    assert len(sites) > 2 or state.study.privacy.epsilon == 8


async def test_leave_for_one_study_does_not_carry_over_to_the_next(consortium):
    study = consortium(PLAIN, "training.rounds=1", learner=QuickLearner)
    await study.run()
    assert (
        "Allowed exact-uploads" in (study.home.current_study().results / "report.html").read_text()
    )
    study.draft(PLAIN)
    async with study.coordinator():
        await study.join("north", invite=False)
        with pytest.raises(InputError, match=EXACT_UPLOADS):
            await study.approve("north")


async def test_a_site_stops_sending_once_its_policy_no_longer_allows_it(consortium):
    study = consortium(PLAIN, learner=QuickLearner)
    home = study.agent_home("north")
    async with study.coordinator():
        await study.join("north")
        home.policy_file.write_text("allow_exact_uploads = true")
        await study.approve("north")
        home.policy_file.write_text("allow_exact_uploads = false")
        await study.enter("south", "east")
        agents = asyncio.gather(*map(study.agent, SITES))
        await until(lambda: (shown := AgentProgress.of(home)) and shown.exposure)
        assert kinds_sent(study, "north") == ["enrolment", "approval", "head"]
        home.policy_file.write_text("allow_exact_uploads = true")
        await agents


@pytest.mark.parametrize("sizes", [(40, 59, 500), (40, 60, 500)], ids=["99", "100"])
async def test_a_sum_needs_100_patients_outside_its_largest_site(consortium, tmp_path, sizes):
    data = {
        s: write_patients(tmp_path / f"{s}.csv", n, n) for s, n in zip(SITES, sizes, strict=True)
    }
    study = consortium("training.rounds=1", data=data, learner=QuickLearner)
    async with study.coordinator():
        await study.enter(*SITES)
        agents = asyncio.gather(*map(study.agent, SITES))
        if sum(sizes[:2]) < 100:
            shown = [study.agent_home(site) for site in SITES]
            await until(lambda: all((now := AgentProgress.of(h)) and now.exposure for h in shown))
            assert not any(account(home).exchanged for home in shown)
            status = (await asyncio.to_thread(call, "agent", "status", shown[0].path)).stdout
            assert "only 99 patients" in status and "--allow exact-uploads" in status
            assert "ask north, south, east" in next(describe_exposure(study.live, study.awaited))
            for site in SITES:
                await study.approve(site, EXACT_UPLOADS)
        await agents
    assert study.live.phase == "finished"


async def test_a_larger_site_that_is_invited_makes_a_small_sum_go_ahead(consortium, tmp_path):
    sizes = {"north": 40, "south": 40, "east": 40, "west": 200}
    data = {s: write_patients(tmp_path / f"{s}.csv", n, n + len(s)) for s, n in sizes.items()}
    study = consortium("training.rounds=1", data=data, sites=SITES, learner=QuickLearner)
    async with study.coordinator():
        await study.enter(*SITES)
        agents = asyncio.gather(*map(study.agent, SITES))
        homes = [study.agent_home(site) for site in SITES]
        await until(lambda: all((now := AgentProgress.of(h)) and now.exposure for h in homes))
        await study.admin("invite", "west")
        await study.enter("west")
        west = asyncio.create_task(study.agent("west"))
        await until(lambda: "west" in study.live.valued)
        study.time_out()
        await until(lambda: all(AgentProgress.of(home).unaccepted for home in homes))
        for home in homes:
            await asyncio.to_thread(consent.accept, home, study.live.roster_fingerprint)
        await asyncio.gather(agents, west)
    assert set(study.live.training[0].counted) == set(sizes)
    assert not any(member.allowed for member in study.live.members.values())


@pytest.mark.parametrize("seed", range(30))
def test_the_smallest_sum_that_the_quorum_allows_is_the_one_that_is_judged(seed):
    rng = random.Random(seed)
    sizes = {f"site-{n}": rng.randint(10, 90) for n in range(rng.randint(3, 7))}
    quorum = rng.randint(3, len(sizes))
    members = {site: SimpleNamespace(patients=size) for site, size in sizes.items()}
    validation = seed % 2 / 5
    study = study_of(2, f"training.validation={validation}")
    study = study.model_copy(update={"privacy": PrivacySettings(secure_aggregation=True)})
    state = SimpleNamespace(study=study, members=members)
    step, attempt = Train(study), SimpleNamespace(seats=sizes, quorum=quorum)
    for site in sizes:
        sums = (
            [sizes[each] - round(validation * sizes[each]) for each in group]
            for count in range(quorum, len(sizes) + 1)
            for group in itertools.combinations(sizes, count)
            if site in group
        )
        found = exposure(state, SimpleNamespace(step=step, attempt=attempt, subject=""), site)
        assert bool(found) == any(sum(each) - max(each) < 100 for each in sums)


async def test_a_person_at_the_console_compares_the_roster_before_anything_is_uploaded(consortium):
    study = consortium(learner=QuickLearner)
    home = study.agent_home("north")
    async with study.coordinator():
        await study.enter(*SITES)
        async with running(study.agent("north", is_attended=True)) as north:
            await until(lambda: (shown := AgentProgress.of(home)) and shown.unaccepted)
            assert kinds_sent(study, "north") == ["enrolment", "approval"]
            await asyncio.to_thread(consent.accept, home, study.live.roster_fingerprint)
            await asyncio.gather(north, study.agent("south"), study.agent("east"))
    assert study.live.phase == "finished"
