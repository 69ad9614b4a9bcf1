"""Secure aggregation with real homes and real gRPC."""

import asyncio
import math
import shutil
from contextlib import closing
from functools import partial

import numpy as np
import pytest

from coordinator import averaging, drafting, protocol
from coordinator.freezing import freeze
from coordinator.home import StudyFiles
from coordinator.intake import Intake
from institution_agent.commands import consent
from institution_agent.commands.sent import account, content
from institution_agent.journal import Journal
from institution_agent.privacy.masker import Masker
from institution_agent.privacy.one_sum import SecondSumError
from institution_agent.progress import AgentProgress
from safe_tui.audit.auditing import audit
from safe_tui.data import load_dataset
from safe_tui.errors import InputError, OutOfTurnError, SafeError
from safe_tui.federation.coefficients import fedavg, tensors, uploads
from safe_tui.federation.history import statements as said
from safe_tui.federation.secure.party import Party
from safe_tui.homes.services import StudyFailedError
from safe_tui.learning.networks import first_weights
from safe_tui.learning.training import train
from safe_tui.study.file import chosen_keys
from safe_tui.trust.sealing import SealingKey
from tests.consortium import SECURE, SITES, Consortium, running, until
from tests.privacy.sitting import STEPS, looks_uniform
from tests.shared_data import shared

FOUR = (*SITES, "west")


def first_average(study, sites):
    settings = study.state().study
    data = {site: load_dataset(study.data[site], settings.data) for site in sites}
    model = first_weights(settings)
    updates = ((train(settings, model, data[s], s, 1), len(data[s].labels)) for s in sites)
    return tensors.encode(fedavg.average(updates))


def model_of(study):
    return study.home.current_study().tensors.read(study.state().model)


def fall_silent(monkeypatch, sites, step):
    """These sites do nothing from `step` of a first attempt on, until the event is set."""
    back, exchange, mask = asyncio.Event(), Masker.exchange, Masker.mask

    async def silent_exchange(masker, link, current):
        party = masker.party
        if party and party.site in sites and party.attempt == 1 and party.step == step != "update":
            await back.wait()
        await exchange(masker, link, current)

    async def silent_mask(masker, attempt, *rest):
        if masker.party.site in sites and attempt.opened.attempt == 1 and step == "update":
            await back.wait()
        await mask(masker, attempt, *rest)

    monkeypatch.setattr(Masker, "exchange", silent_exchange)
    monkeypatch.setattr(Masker, "mask", silent_mask)
    return back


def time_out_without(monkeypatch, silent, step):
    """This step of a first attempt runs out of time as soon as it awaits these sites alone."""
    next_step = protocol.next_step

    def hurried(state, now, waited, online, board):
        is_due = board and (board.attempt.opened.attempt, board.stage) == (1, step)
        late = is_due and set(board.awaited) == set(silent)
        return next_step(state, now, math.inf if late else waited, online, board)

    monkeypatch.setattr(protocol, "next_step", hurried)


async def test_a_secure_study_ends_as_a_plain_one_and_its_averages_are_only_asserted(
    consortium, finished
):
    study = consortium(SECURE)
    state, plain = await study.run(), finished.state()
    assert (state.model, state.ending.assessment) == (plain.model, plain.ending.assessment)
    assert not list(study.home.path.glob("studies/*/updates"))
    report = audit(await asyncio.to_thread(study.export, "bundle"), study.test)
    assert (report.failures, report.values_checked) == ([], True)
    assert any("under secure aggregation" in line for line in report.asserted)
    home = study.agent_home("north")
    sent = account(home)
    assert sent.reconciled and [each.masked for each in sent.sent[2:]] == [True] * 3 + [False]
    assert [(each.step, each.messages) for each in sent.exchanged] == [
        (step, 3) for step in ("keys", "shares", "confirmation", "reveal")
    ]
    assert content(home, 3) == content(finished.agent_home("north"), 3)
    with closing(Journal(home.joined())) as journal:
        assert (journal.party().held, int(journal.party().seed, 16)) == ({}, 0)


def test_the_heart_study_has_the_same_model_with_secure_aggregation_as_without(tmp_path):
    folder, models = shared("data/heart-disease"), set()
    data = {site: folder / f"{site}.csv" for site in ("hungarian", "switzerland", "va")}
    classes = 'data.classes={well=["0"], ill=["1", "2", "3", "4"]}'
    for name, settings in (("plain", ()), ("secure", (SECURE,))):
        (tmp_path / name).mkdir()
        options = {"sites": tuple(data), "data": data, "test": folder / "cleveland.csv"}
        study = Consortium(tmp_path / name, classes, *settings, label="num", **options)
        state = asyncio.run(study.run())
        assert all(bool(each.attempt) == bool(settings) for each in state.rounds)
        models.add(state.ending.model)
    assert len(models) == 1


async def test_with_its_own_keys_the_coordinator_finds_only_noise_in_an_update(
    consortium, monkeypatch, tmp_path
):
    study, wire, pack = (
        consortium(SECURE, "training.rounds=1", "model.hidden=1024"),
        {},
        uploads.pack,
    )

    def overheard(content, site, opened, *rest):
        return wire.setdefault((site, opened.stage), pack(content, site, opened, *rest))

    def keep_a_copy(files, state):
        if files.all_updates.exists():
            files.all_updates.rename(tmp_path / "kept")

    monkeypatch.setattr(uploads, "pack", overheard)
    monkeypatch.setattr(averaging, "discard_updates", keep_a_copy)
    state = await study.run()
    key = SealingKey(study.home.identity().sealing_secret)
    for site, answer in state.rounds[0].counted.items():
        opened = key.unseal(
            wire[site, "update"].sealed, uploads.context(state.digest, site, "update", 1)
        )
        assert opened == (tmp_path / f"kept/1/{answer.upload.plaintext}.safetensors").read_bytes()
        words, true = tensors.decode(opened), content(study.agent_home(site), 3)
        assert looks_uniform(words)
        hidden, update = (np.ravel(each["body.0.weight"]) for each in (words, true))
        assert abs(np.corrcoef(hidden.view(np.int64), update)[0, 1]) < 6 / len(update) ** 0.5


@pytest.mark.parametrize("step", STEPS)
async def test_a_site_that_drops_at_a_step_leaves_the_sum_of_those_that_uploaded(
    consortium, monkeypatch, step
):
    study = consortium(SECURE, "training.rounds=1", "training.quorum=3", sites=FOUR)
    fall_silent(monkeypatch, ["west"], step)
    time_out_without(monkeypatch, ["west"], step)
    async with study.coordinator():
        await study.enter(*FOUR)
        async with running(study.agent("west")):
            agents = [asyncio.create_task(study.agent(site)) for site in SITES]
            await until(lambda: study.live.heads)
            await study.admin("revoke", "west")
            await asyncio.gather(*agents)
    summed = FOUR if step in ("confirmation", "reveal") else SITES
    (only,) = study.live.rounds
    assert (tuple(only.counted), only.opened.attempt) == (summed, 1)
    assert model_of(study) == first_average(study, summed)


@pytest.mark.parametrize("step", ["shares", "update", "confirmation"])
async def test_with_too_few_before_unmasking_the_round_starts_again_with_fresh_secrets(
    consortium, monkeypatch, step
):
    study, begun, begin = consortium(SECURE, "training.rounds=1"), [], Party.begin
    monkeypatch.setattr(Party, "begin", lambda *given: begun.append(begin(*given)) or begun[-1])
    back = fall_silent(monkeypatch, ["east"], step)
    time_out_without(monkeypatch, ["east"], step)
    async with study.coordinator():
        await study.enter(*SITES)
        agents = asyncio.gather(*map(study.agent, SITES))
        await until(lambda: study.live.rounds and study.live.rounds[0].opened.attempt == 2)
        back.set()
        await agents
    assert model_of(study) == first_average(study, SITES)
    assert len({s for each in begun for s in (each.seed, each.mask_key, each.cipher_key)}) == 18
    assert audit(await asyncio.to_thread(study.export, "bundle")).ok
    assert all(account(study.agent_home(site)).reconciled for site in SITES)


async def test_once_unmasking_has_begun_the_round_waits_through_timeouts_and_restarts(
    consortium, monkeypatch
):
    study = consortium(SECURE, "training.rounds=1")
    back = fall_silent(monkeypatch, ["east"], "reveal")
    async with study.coordinator():
        await study.enter(*SITES)
        agents = asyncio.gather(*map(study.agent, SITES))
        exchange = study.service._exchange
        await until(lambda: exchange.board and exchange.board.stage == "reveal")
        assert protocol.next_step(study.live, 0, math.inf, (), exchange.board) is None
    async with study.coordinator():
        back.set()
        await agents
    assert study.live.rounds[0].opened.attempt == 1
    assert model_of(study) == first_average(study, SITES)


async def test_a_coordinator_that_asks_for_a_second_sum_from_one_model_gets_no_share(
    consortium, monkeypatch
):
    study = consortium(SECURE, "training.quorum=3", sites=FOUR)
    next_step = protocol.next_step

    def dishonest(state, now, waited, online, board):
        if board and board.stage == "sum":  # it has the sum of four, and wants that of three
            study.service.keeper.declare(said.Revoked(time=0, study=state.digest, site="west"))
            return said.Opened(time=0, study=state.digest, **state.due_opening()._asdict())
        return next_step(state, now, waited, online, board)

    monkeypatch.setattr(protocol, "next_step", dishonest)
    fall_silent(monkeypatch, ["west"], "confirmation")
    async with study.coordinator():
        await study.enter(*FOUR)
        async with running(study.agent("west")):
            for _ in range(2):  # stopping the agents does not make them forget
                ends = await asyncio.gather(*map(study.agent, SITES), return_exceptions=True)
                assert [type(end) for end in ends] == [SecondSumError] * 3
        board = study.service._exchange.board
        assert (board.attempt.opened.attempt, board.stage, board.answered) == (
            2,
            "confirmation",
            (),
        )


@pytest.mark.parametrize(
    ("first", "second"), [((SECURE,), (SECURE,)), ((SECURE,), ()), ((), (SECURE,))]
)
async def test_the_next_study_gets_a_new_seed_and_the_old_one_is_refused_with_other_sites(
    consortium, monkeypatch, first, second
):
    study = consortium(*first, "training.rounds=1", sites=FOUR)
    earlier = await study.run()
    study.sites = SITES
    assert study.draft(*second).study.training.seed != earlier.study.training.seed
    assert "will refuse" in " ".join(study.draft(*second, "training.seed=0").notices)
    with monkeypatch.context() as patch:  # the same weights, under another digest
        patch.setattr(tensors, "encode", partial(tensors.encode, metadata={"looks": "new"}))
        freeze(study.home)
    async with study.coordinator():
        await study.enter(*SITES, invite=False)
        assert study.live.frozen.first_model != earlier.frozen.first_model
        ends = await asyncio.gather(*map(study.agent, SITES), return_exceptions=True)
        assert [type(end) for end in ends] == [SecondSumError] * 3
        assert not study.live.last_average


async def test_a_plain_sum_that_lacked_a_site_is_not_followed_by_a_secure_one_with_it(
    consortium, monkeypatch
):
    study = consortium("training.rounds=1", "training.quorum=3", sites=FOUR)
    async with study.coordinator():
        await study.enter(*FOUR)
        await until(lambda: study.live.open_round)
        study.pass_timeout_once(monkeypatch)
        agents = asyncio.gather(*map(study.agent, SITES), return_exceptions=True)
        await until(lambda: study.live.last_average)
        await study.admin("abort", "The difference from the next would be west's update.")
        await agents
    study.draft(SECURE, "training.seed=0")
    async with study.coordinator():
        await study.enter(*FOUR, invite=False)
        async with running(study.agent("west")):
            ends = await asyncio.gather(*map(study.agent, SITES), return_exceptions=True)
        assert [type(end) for end in ends] == [SecondSumError] * 3


@pytest.mark.parametrize("cause", ["nobody compared them", "one changed after a plain study"])
async def test_keys_from_an_earlier_study_wait_for_acceptance_if(consortium, cause):
    strict = cause == "nobody compared them"
    study = consortium(*[SECURE] * strict, "training.rounds=1")
    await study.run()
    (home := study.agent_home("north")).policy_file.write_text(
        "confirm_first_roster = true" * strict
    )
    study.draft(SECURE)
    async with study.coordinator():
        if not strict:
            shutil.rmtree(study.agent_home("east").path)
            await study.admin("invite", "east")
        await study.enter("east", invite=not strict)
        await study.enter("north", "south", invite=False)
        async with running(study.agent("north")):
            await until(lambda: (shown := AgentProgress.of(home)) and shown.unaccepted)
            assert AgentProgress.of(home).unaccepted == (("south", "east") if strict else ("east",))


@pytest.mark.parametrize("cause", ["policy", "a name that the study lacks"])
async def test_the_first_roster_waits_for_acceptance_too_by(consortium, cause):
    study, sites = consortium(SECURE), SITES if cause == "policy" else FOUR
    home = study.agent_home("north")
    async with study.coordinator():
        if cause != "policy":
            await study.admin("invite", "west")
        await study.enter(*sites)
        home.policy_file.write_text("confirm_first_roster = true" * (cause == "policy"))
        async with running(study.agent("north")):
            await until(lambda: (shown := AgentProgress.of(home)) and shown.unaccepted)
            due = ("south", "east") if cause == "policy" else ("west",)
            assert (AgentProgress.of(home).unaccepted, account(home).exchanged) == (due, ())
            await asyncio.to_thread(consent.accept, home, study.live.roster_fingerprint)
            await until(lambda: study.service._exchange.board.answered == ("north",))


async def test_a_withdrawal_that_is_refused_still_ends_the_sites_uploads(consortium, monkeypatch):
    def refuse(*_):
        raise OutOfTurnError("No.", "")

    study = consortium()
    async with study.coordinator():
        await study.enter(*SITES)
        await until(lambda: study.live.rounds)
        monkeypatch.setattr(Intake, "submit", refuse)
        with pytest.raises(InputError, match="refused"):
            await asyncio.to_thread(consent.withdraw, study.agent_home("north"))
        with pytest.raises(SafeError, match="Nothing more leaves"):
            await study.agent("north")
    assert not any(each.shapes for each in account(study.agent_home("north")).sent)


@pytest.mark.parametrize("newcomer", ["west", "north"], ids=["new site", "changed key"])
async def test_a_new_or_changed_key_enters_a_sum_only_once_each_site_accepts_it(
    consortium, monkeypatch, newcomer
):
    study = consortium(SECURE, "training.rounds=2")
    others = [site for site in SITES if site != newcomer]

    def waits(site):
        progress = AgentProgress.of(study.agent_home(site))
        return progress and progress.unaccepted == (newcomer,)

    back = fall_silent(monkeypatch, ["north"], "update")
    async with study.coordinator():
        await study.enter(*SITES)
        agents = {site: asyncio.create_task(study.agent(site)) for site in SITES}
        await until(lambda: study.live.rounds and study.live.awaited == ("north",))
        if newcomer == "north":
            agents["north"].cancel()
            await asyncio.wait([agents["north"]])
            shutil.rmtree(study.agent_home("north").path)
        await study.admin("invite", newcomer)
        await study.enter(newcomer)
        agents[newcomer] = asyncio.create_task(study.agent(newcomer))
        await until(lambda: study.live.members[newcomer].seated == study.live.members[newcomer].key)
        back.set()
        await until(lambda: all(map(waits, others)))
        assert set(study.service._exchange.board.answered) <= {newcomer}
        with pytest.raises(InputError, match="not the fingerprint"):
            await asyncio.to_thread(consent.accept, study.agent_home("east"), "0" * 32)
        typed = study.live.roster_fingerprint.upper().replace("-", " ")
        for site in others:
            await asyncio.to_thread(consent.accept, study.agent_home(site), typed)
        await asyncio.gather(*agents.values())
    assert study.live.phase == "finished" and newcomer in study.live.rounds[-1].counted


async def test_a_study_fails_with_its_reason_when_fewer_than_three_sites_remain(consortium):
    study = consortium(SECURE)
    async with study.coordinator(farewell=0) as coordinator:
        await study.enter(*SITES)
        await until(lambda: study.live.rounds)
        await asyncio.to_thread(consent.withdraw, study.agent_home("east"))
        with pytest.raises(StudyFailedError, match="needs 3 sites, and fewer remain"):
            await coordinator


async def test_masks_that_do_not_cancel_end_the_study_and_publish_no_model(consortium, monkeypatch):
    study, mask = consortium(SECURE), Party.mask

    def spoilt(party, *given):
        return mask(
            party.model_copy(update={"seed": "1" * 64}) if party.site == "east" else party, *given
        )

    monkeypatch.setattr(Party, "mask", spoilt)
    async with study.coordinator():
        await study.enter(*SITES)
        ends = await asyncio.gather(*map(study.agent, SITES), return_exceptions=True)
    assert all("the sum of round 1 is no model" in str(end) for end in ends)
    assert not study.live.last_average
    assert not StudyFiles(study.home.current_study().path).all_updates.exists()


@pytest.mark.parametrize("masked", [False, True])
async def test_an_update_with_no_masks_or_no_shares_is_refused(consortium, masked):
    study = consortium(SECURE)
    async with study.coordinator():
        await study.enter(*SITES)
        await until(lambda: study.live.rounds)
        async with study.by_hand("north") as (site, link):
            opened, claim = site.state.open_round.opened, said.Masked(attempt=1, rows=40)
            model = study.home.current_study().tensors.load(opened.parent)
            key = site.state.frozen.sealing_key
            parcel = uploads.pack(model, "north", opened, key, 0, claim if masked else None)
            entry = said.sign(parcel.statement, site.identity.signing_key)
            with pytest.raises(OutOfTurnError, match="No share" if masked else "not masked"):
                await link.hand_in(site.state.frozen.id, entry, [parcel.sealed])


@pytest.mark.parametrize(
    ("sites", "settings", "secure", "notice"),
    [
        (SITES, [], True, None),
        (SITES[:2], [], False, "it needs at least 3 sites"),
        (SITES, ["training.aggregation=median"], False, "median must read each update"),
        (SITES, ["training.keep_updates=true"], False, "keeps each update"),
        (FOUR, ["training.quorum=2"], True, "needs 3 of the 4 sites"),
    ],
)
def test_init_turns_it_on_wherever_it_can_work(consortium, sites, settings, secure, notice):
    study = consortium(sites=sites)
    keys = chosen_keys(None, "outcome", settings) | {"sites": list(sites)}
    drafted = drafting.init(study.home, study.test, study.address, keys)
    assert (drafted.study.privacy.secure_aggregation, drafted.study.training.seed) == (secure, 0)
    notices = [each for each in drafted.notices if "Secure aggregation" in each]
    assert [notice in each for each in notices] == [True] * bool(notice)
    if not secure:
        with pytest.raises(InputError, match=notice):
            study.draft(SECURE, *settings)
