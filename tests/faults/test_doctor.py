import asyncio
import json
import socket
import ssl
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from institution_agent import link
from institution_agent.commands import doctor
from institution_agent.home import AgentHome
from safe_tui.errors import InputError, VersionError
from safe_tui.trust.certificates import SERVER_NAME, Authority
from tests.consortium import SITES, call
from tests.faults.networks import ConnectProxy, listener, speak_http, stay_silent
from tests.faults.test_networks import shift_clock
from tests.ports import free_address


async def fault_of(home, invite=None, **changes):
    if changes:
        home.amend_manifest(**{key: str(value) for key, value in changes.items()})
    try:
        await asyncio.to_thread(lambda: list(doctor.examine(*doctor.subject(home, invite))))
    except doctor.Diagnosis as found:
        assert found.remedy
        return found.fault
    return None


def tls(tmp_path, pem):
    (file := tmp_path / "server.pem").write_text(pem)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return context


def issued_by_a_stranger(name):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject, issuer = (x509.Name.from_rfc4514_string(f"CN={each}") for each in (name, "Firewall"))
    builder = x509.CertificateBuilder(issuer, subject, key.public_key(), 1, now, now + timedelta(1))
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return (builder.sign(key, hashes.SHA256()).public_bytes(pem) + private).decode()


async def test_it_tells_the_faults_of_the_way_apart(consortium, tmp_path, monkeypatch):
    study = consortium()
    async with study.coordinator():
        await study.join("north")
        home, other = study.agent_home("north"), Authority.create().server_credential()
        assert await fault_of(home) is None
        assert await fault_of(home, address=free_address()) == "refused"
        for fault, pem in [
            ("tls-inspection", issued_by_a_stranger(SERVER_NAME)),
            ("not-our-server", issued_by_a_stranger("intranet.invalid")),
            ("not-our-server", other.certificate + other.key),
        ]:
            async with listener(stay_silent, ssl=tls(tmp_path, pem)) as address:
                assert await fault_of(home, address=address) == fault
        async with listener(speak_http) as address:
            assert await fault_of(home, address=address) == "not-our-server"
        async with listener(ConnectProxy(study.address, "it:right")) as address:
            assert await fault_of(home, proxy=f"it:right@{address}") is None
            assert await fault_of(home, proxy=f"it:wrong@{address}") == "proxy-refused"
        assert await fault_of(home, proxy=free_address()) == "proxy-refused"
        monkeypatch.setattr(doctor, "PATIENCE", 0.5)
        async with listener(stay_silent) as address:
            assert await fault_of(home, address=address, proxy="none") == "silent"

    def unknown(*_):  # so that no name server is asked
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    assert await fault_of(home, address="hq.invalid:443") == "dns"


async def test_it_tells_the_faults_of_standing_apart(consortium, tmp_path, monkeypatch):
    study = consortium(sites=(*SITES, "west"))
    async with study.coordinator():
        invite, newcomer = study.home.invite_file("north"), AgentHome(tmp_path / "new")
        assert await fault_of(newcomer, invite) is None
        await study.join("north")
        home = study.agent_home("north")
        with pytest.raises(InputError):
            await study.join("north", newcomer)
        assert await fault_of(newcomer) == "invite-used"

        with monkeypatch.context() as patch:
            shift_clock(patch, days=15)
            assert await fault_of(newcomer) == "invite-expired"
            shift_clock(patch, days=6 * 365)
            assert await fault_of(home) == "certificate-expired"
        for seconds, fault in ((600, None), (-600, None), (7200, "clock")):
            with monkeypatch.context() as patch:
                patch.setattr(doctor, "time", Clock(seconds))
                assert await fault_of(home) == fault
        with monkeypatch.context() as patch:
            patch.setattr(link, "PROTOCOL", ("safe-protocol", "2"))
            assert await fault_of(home) == "version-mismatch"
            with pytest.raises(VersionError):
                await study.join("north")

        await study.admin("revoke", "north")
        done = await asyncio.to_thread(call, "agent", "doctor", home.path, "--json", code=1)
        assert json.loads(done.stdout)["fault"] == "revoked"


class Clock:
    def __init__(self, ahead):
        self.time = lambda: datetime.now(UTC).timestamp() + ahead


async def test_a_call_that_breaks_off_after_the_handshake_is_a_fault_too(consortium, monkeypatch):
    async def broken(self):
        raise link.unreachable(self.address)

    study = consortium()
    async with study.coordinator():
        await study.join("north")
        monkeypatch.setattr(link.Link, "greet", broken)
        assert await fault_of(study.agent_home("north")) == "silent"
