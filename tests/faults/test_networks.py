"""What hospital networks do. Polls and pings are sped up, so that no test waits minutes."""

import asyncio
import tracemalloc
from datetime import datetime, timedelta

import pytest

from coordinator.home import CoordinatorProgress
from institution_agent.commands import joining
from institution_agent.commands.sent import account
from institution_agent.home import AgentProgress
from safe_tui.errors import AccessError, InputError
from safe_tui.ledger import statements
from safe_tui.trust import certificates
from safe_tui.wire import channels
from safe_tui.wire.addresses import Address, proxy_for
from safe_tui.wire.channels import UnreachableError
from tests.consortium import NO_NOISE, PLAIN, TRAINING_FIRST, QuickLearner, call, running, until
from tests.faults.networks import ConnectProxy, Relay, listener
from tests.ports import free_address

PAIR = ("north", "south")


def dial(study, site, address):
    study.agent_home(site).amend_manifest(address=str(address))


@pytest.mark.slow
async def test_a_slow_site_stays_online_and_its_flow_is_never_idle(consortium, monkeypatch):
    monkeypatch.setattr(channels, "POLL_SECONDS", 0.75)
    study = consortium("training.rounds=1", sites=PAIR)
    slow_north = study.hold_training("north")
    async with study.coordinator(), listener(firewall := Relay(study.address, 3)) as address:
        await study.enter(*PAIR)
        dial(study, "north", address)
        agents = asyncio.gather(*map(study.agent, PAIR))
        await until(lambda: study.live.awaited == ("north",) and study.live.open_round)
        await asyncio.sleep(4)
        await until(lambda: "north" in CoordinatorProgress.of(study.home).online)
        slow_north.go_on.set()
        await agents
    assert (study.live.absences(), firewall.flows, firewall.lost) == ({}, 1, set())


@pytest.mark.slow
async def test_pings_on_a_quiet_call_are_welcome_and_expose_a_flow_that_was_lost_in_silence(
    consortium, monkeypatch
):
    monkeypatch.setattr(channels, "PING_MS", 1000)
    monkeypatch.setattr(channels, "PING_TIMEOUT_MS", 1000)
    study = consortium("training.rounds=1", sites=PAIR)
    async with study.coordinator(), listener(firewall := Relay(study.address)) as address:
        await study.enter("north")
        dial(study, "north", address)
        async with running(study.agent("north")) as north:
            await asyncio.sleep(5)  # a server that minded the pings would hang up at the third
            assert firewall.flows == 1
            firewall.lose_open_flows()
            await study.enter("south")
            await asyncio.gather(north, study.agent("south"))
    assert (study.live.absences(), firewall.flows > 1) == ({}, True)


@pytest.mark.slow
async def test_a_ping_that_waits_behind_buffered_data_does_not_end_the_flow(
    consortium, monkeypatch
):
    monkeypatch.setattr(channels, "PING_MS", 1000)
    study = consortium("training.rounds=1", "model.hidden=4096", NO_NOISE, sites=PAIR)
    proxy = Relay(study.address, stall_after=10**5, stall_seconds=4)
    async with study.coordinator(), listener(proxy) as address:
        await study.enter(*PAIR)
        dial(study, "north", address)
        await asyncio.gather(*map(study.agent, PAIR))
    assert study.live.training[0].counted["north"].upload.sealed_bytes > 10**5
    assert (proxy.flows, study.live.absences()) == (1, {})


async def test_an_upload_that_is_cut_off_is_sent_again_and_counted_once(consortium):
    study = consortium("training.rounds=1", "model.hidden=4096", NO_NOISE, sites=PAIR)
    async with (
        study.coordinator(),
        listener(vpn := Relay(study.address, cut_after=10**5)) as address,
    ):
        await study.enter(*PAIR)
        dial(study, "north", address)
        await asyncio.gather(*map(study.agent, PAIR))
    assert study.live.training[0].counted["north"].upload.sealed_bytes > 10**5
    assert (vpn.flows, study.live.absences()) == (2, {})
    assert [each.kind for each in account(study.agent_home("north")).sent].count("update") == 1


async def test_a_lost_site_is_named_and_costs_one_timeout_and_not_one_a_round(
    consortium, monkeypatch, caplog
):
    monkeypatch.setattr(channels, "POLL_SECONDS", 0.5)
    study = consortium(PLAIN, "training.quorum=2")
    async with study.coordinator():
        await study.enter(*study.sites)
        agents = asyncio.gather(study.agent("north"), study.agent("south"))
        await until(lambda: "east is offline" in caplog.text and study.live.awaited == ("east",))
        assert len(study.live.rounds) == 1
        study.time_out()
        await agents
    assert study.live.absences() == {"east": ["heads", "1", "2", "3"]}


async def test_a_late_update_does_no_harm_and_its_site_takes_part_again(consortium):
    study = consortium(*TRAINING_FIRST, PLAIN, "training.quorum=2")
    slow_north = study.hold_training("north")
    async with study.coordinator():
        await study.enter(*study.sites)
        agents = asyncio.gather(*map(study.agent, study.sites))
        await until(lambda: study.live.open_round and study.live.awaited == ("north",))
        study.time_out()
        await until(lambda: len(study.live.training) == 2)
        slow_north.go_on.set()
        await agents
    assert study.live.absences() == {"north": ["1"]}
    assert "north" in study.live.valued


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY"])
async def test_a_site_reaches_a_long_name_through_a_proxy_with_credentials(
    consortium, monkeypatch, variable
):
    study = consortium("training.rounds=1", sites=PAIR)
    name = Address(f"{'a' * 35}.{'b' * 35}.invalid", 443)
    proxy = ConnectProxy(study.address, "it:p@ss")
    async with study.coordinator(), listener(proxy) as address:
        monkeypatch.setenv(variable, f"it:p%40ss@{address}")
        invite, home = study.home.invite_file("north"), study.agent_home("north")
        await joining.join(home, invite, study.data_of("north"), name)
        await study.enter(*PAIR)
        await asyncio.gather(*map(study.agent, PAIR))
    assert (study.live.phase, set(proxy.asked)) == ("finished", {str(name)})


async def test_an_inherited_proxy_is_not_used_for_this_machine_but_a_chosen_one_is(
    consortium, monkeypatch
):
    study = consortium()
    monkeypatch.setenv("http_proxy", closed := free_address())
    async with study.coordinator():
        await study.join("north")
        with pytest.raises(UnreachableError):
            await joining.join(
                study.agent_home("north"), None, study.test, patience=0, proxy=closed
            )


@pytest.mark.parametrize(
    ("exempt", "host", "proxied"),
    [
        ("", "hq.invalid", True),
        ("*", "hq.invalid", False),
        ("other.invalid, .invalid", "hq.invalid", False),
        ("192.0.2.0/24", "192.0.2.7", False),
        ("192.0.2.0/30", "192.0.2.7", True),
    ],
)
def test_upper_case_no_proxy_is_obeyed(monkeypatch, exempt, host, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.invalid:3128/")
    monkeypatch.setenv("NO_PROXY", exempt)
    proxy = proxy_for(Address(host, 443))
    assert (proxy and proxy.url) == ("http://proxy.invalid:3128" if proxied else None)


@pytest.mark.parametrize("variable", ["no_proxy", "no_grpc_proxy"])
async def test_a_chosen_proxy_is_used_whatever_the_environment_exempts(
    consortium, monkeypatch, variable
):
    study = consortium(sites=PAIR)
    proxy, home = ConnectProxy(study.address, "it:pass"), study.agent_home("north").path
    files = f"--invite={study.home.invite_file('north')}", f"--data={study.data_of('north')}"
    async with study.coordinator(), listener(proxy) as address:
        monkeypatch.setenv(variable, study.address.host)
        await asyncio.to_thread(call, "agent", "join", home, *files, f"--proxy=it:pass@{address}")
    assert set(proxy.asked) == {str(study.address)}


def test_a_proxy_of_another_kind_is_refused_without_showing_its_password():
    with pytest.raises(InputError) as error:
        proxy_for(Address("hq.invalid", 443), "socks5://it:secret@proxy.invalid:1080")
    assert "secret" not in str(error.value)


async def test_the_coordinator_can_move_without_new_invites(consortium):
    study = consortium("training.rounds=1", sites=PAIR)
    async with study.coordinator():
        await study.enter(*PAIR)
    study.home.amend_manifest(address="hq.invalid:443", listen=(moved := free_address()))
    async with study.coordinator():
        for site in PAIR:
            dial(study, site, moved.replace("127.0.0.1", "localhost"))
        await asyncio.gather(*map(study.agent, PAIR))
    assert study.live.phase == "finished"


def shift_clock(monkeypatch, **offset):
    class Shifted(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime.now(zone) + timedelta(**offset)

    monkeypatch.setattr(certificates, "datetime", Shifted)


@pytest.mark.parametrize("minutes", [-10, 10])
async def test_clocks_that_are_ten_minutes_off_do_no_harm(consortium, monkeypatch, minutes):
    # Certificates are made by the wrong clock and checked by TLS with the right one.
    shift_clock(monkeypatch, minutes=minutes)
    now, offsets = statements.now, iter([minutes * 60, 2, -minutes * 60] * 1000)
    monkeypatch.setattr(statements, "now", lambda: now() + next(offsets))
    assert (await consortium("training.rounds=1", sites=PAIR).run()).phase == "finished"


async def test_a_certificate_that_expires_ends_calls_on_a_connection_that_is_open(
    consortium, monkeypatch
):
    study = consortium()
    async with study.coordinator():
        await study.join("north")
        async with study.by_hand("north") as (site, link):
            shift_clock(monkeypatch, days=6 * 365)
            with pytest.raises(AccessError, match="certificate has expired"):
                await site.sync(link)


async def test_both_sides_warn_months_before_the_certificates_end(consortium, monkeypatch):
    monkeypatch.setattr(certificates, "AUTHORITY_LIFETIME", timedelta(days=170))
    study = consortium()
    async with study.coordinator():
        await study.join("north")
        async with running(study.agent("north")):
            for kind, home in (
                (CoordinatorProgress, study.home),
                (AgentProgress, study.agent_home("north")),
            ):
                await until(lambda: (found := kind.of(home)) and found.warnings)  # noqa: B023
                assert "certificates end on" in kind.of(home).warnings[0]


async def test_no_update_or_model_stays_in_memory_after_its_round(consortium):
    study = consortium(
        *TRAINING_FIRST, "training.rounds=30", "model.hidden=4096", sites=PAIR, learner=QuickLearner
    )
    async with study.coordinator():
        await study.enter(*PAIR)
        agents = asyncio.gather(*map(study.agent, PAIR))
        await until(lambda: len(study.live.training) > 2)  # imports are done
        tracemalloc.start()
        try:
            await until(lambda: study.live.phase == "heads")
            large = [trace for trace in tracemalloc.take_snapshot().traces if trace.size > 10**5]
        finally:
            tracemalloc.stop()
        await agents
    assert study.live.frozen.model_bytes > 10**5
    assert len(large) < 20  # a round's worth; one kept in each round would pass 25
