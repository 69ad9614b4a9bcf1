"""A blind head is in the ledger before its site is served a trained model, however late it is."""

import asyncio

import pytest

from institution_agent.commands.sent import account
from safe_tui.audit.auditing import audit
from safe_tui.errors import AccessError, InputError, OutOfTurnError
from safe_tui.ledger import statements
from safe_tui.protocol import uploads
from safe_tui.wire.channels import UnreachableError
from tests.consortium import PLAIN, SITES, QuickLearner, running, until


@pytest.mark.parametrize("how", ["absent", "invited"])
async def test_a_late_site_gets_only_the_first_model_until_its_head_is_in(consortium, how):
    sites = SITES if how == "absent" else SITES[:2]
    settings = PLAIN, "privacy.epsilon=false", "training.quorum=2"
    study = consortium(*settings, sites=sites, learner=QuickLearner)
    go_on = asyncio.Event()

    async def network(call):
        if call.statement and (call.statement.kind, call.statement.round) == ("update", 2):
            await go_on.wait()
        return await call.send()

    study.network = network
    async with study.coordinator():
        await study.enter(*sites)
        early = asyncio.gather(study.agent("north"), study.agent("south"))
        if how == "absent":
            for _ in ("heads", "round 1"):
                await until(lambda: study.live.open_round and study.live.awaited == ("east",))
                current = study.live.open_round
                study.time_out()
                await until(lambda: current.closed)  # noqa: B023
        await until(lambda: len(study.live.training) == 2)
        if how == "invited":
            await study.admin("invite", "east")
            await study.enter("east")
            await until(lambda: "east" in study.live.active)

        frozen = study.live.frozen
        async with study.by_hand("east") as (site, link):
            assert await link.download(frozen.id, frozen.first_model, 10**6)
            for digest in (study.live.model, study.live.valued["north"].upload.plaintext):
                with pytest.raises(AccessError, match="no such file"):
                    await link.download(frozen.id, digest, 10**6)
            model = study.home.current_study().tensors.load(study.live.model)
            parcel = uploads.pack(model, "east", site.state.latest.opened, frozen.sealing_key, 0)
            entry = statements.sign(parcel.statement, site.identity.signing_key)
            with pytest.raises(OutOfTurnError, match="east must first send its head"):
                await link.hand_in(frozen.id, entry, [parcel.sealed])

        async with running(study.agent("east")) as east:
            await until(lambda: "east" in study.live.valued)
            go_on.set()
            await asyncio.gather(early, east)
    assert "east" in study.live.training[-1].counted
    assert study.live.absences() == ({"east": ["1"]} if how == "absent" else {})
    report = audit(await asyncio.to_thread(study.export, "bundle"), study.test)
    assert (report.ok, list(report.values)) == (True, list(SITES))


async def test_a_head_that_misses_its_round_is_sent_again_with_the_same_noise(consortium):
    study, tries = consortium(PLAIN, "training.quorum=2", "training.rounds=1"), []
    held = asyncio.Event()

    async def network(call):
        if call.statement and (call.site, call.statement.kind) == ("east", "head"):
            tries.append((call.entry, call.sealed))
            if len(tries) == 1:
                raise OSError("power cut")
            if len(tries) == 2:
                raise UnreachableError("The request was lost.", "")
        elif call.statement and call.statement.kind == "update":
            await held.wait()
        return await call.send()

    study.network = network
    async with study.coordinator():
        await study.enter(*SITES)
        others = asyncio.gather(study.agent("north"), study.agent("south"))
        with pytest.raises(OSError, match="power cut"):
            await study.agent("east")
        await until(lambda: study.live.awaited == ("east",))
        study.time_out()
        await until(lambda: study.live.training)
        async with running(study.agent("east")) as east:
            await until(lambda: "east" in study.live.valued)
            held.set()
            await asyncio.gather(others, east)
    assert len(tries) == 3 and len(set(tries)) == 1
    assert [each.kind for each in account(study.agent_home("east")).sent].count("head") == 1


async def all_agents(study):
    await asyncio.gather(*map(study.agent, study.sites))


def held_before_training(consortium, **options):
    study, held = consortium(learner=QuickLearner, **options), asyncio.Event()

    async def network(call):
        if call.stage:
            await held.wait()
        return await call.send()

    study.network = network
    return study, held


async def test_the_values_are_ready_while_the_sites_still_train(consortium):
    study, held = held_before_training(consortium)
    async with study.coordinator():
        await study.enter(*SITES)
        agents = asyncio.gather(*map(study.agent, SITES))
        await until(lambda: list(study.home.path.glob("studies/*/game-*.npz")))
        (game,) = study.home.path.glob("studies/*/game-*.npz")
        assert (study.live.phase, study.live.last_average) == ("training", None)
        held.set()
        await agents
    assert game.stem == f"game-{study.live.ending.games[0]}"


async def test_values_outlast_a_restart_and_a_game_that_is_overtaken_is_deleted(
    consortium, tmp_path
):
    study, held = held_before_training(consortium, sites=(*SITES, "west"))
    async with study.coordinator():
        await study.enter(*study.sites)
        async with running(all_agents(study)):
            files = study.service.writer.files
            await until(lambda: list(files.path.glob("game-*.npz")))
        await study.admin("revoke", "west")
        saved = files.path / "valued.json"
        await until(lambda: saved.exists() and "west" not in saved.read_text())
        assert len(list(files.path.glob("game-*.npz"))) == 2
    held.set()
    async with study.coordinator(cluster=object()):  # which can value nothing
        await asyncio.gather(*map(study.agent, SITES))
    assert [path.stem for path in files.path.glob("game-*")] == [
        f"game-{study.live.ending.games[0]}"
    ]
    assert not saved.exists()
    assert (await asyncio.to_thread(lambda: audit(study.export(tmp_path / "bundle")))).ok


async def test_a_valuation_that_fails_does_not_stop_the_training(consortium, caplog):
    study, held = held_before_training(consortium)
    with pytest.raises(InputError, match="number of workers"):
        async with study.coordinator(workers=10**6) as coordinator:
            await study.enter(*SITES)
            async with running(all_agents(study)):
                await until(lambda: "tried again after training" in caplog.text)
                held.set()
                await coordinator
    assert study.state().phase == "valuing"
