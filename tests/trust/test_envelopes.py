import json
import random

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from securesystemslib import dsse
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey

from safe_tui.errors import PeerError
from safe_tui.trust import sealing
from safe_tui.trust.signing import Envelope, SigningKey, pae

KEY = SigningKey("02" * 32)


def verify_independently(entry, key):
    public = SSlibKey.from_crypto(Ed25519PublicKey.from_public_bytes(bytes.fromhex(key)), keyid=key)
    return dsse.Envelope.from_dict(json.loads(entry)).verify([public], 1)


def test_the_signed_bytes_are_those_of_the_dsse_example():
    encoded = pae("http://example.com/HelloWorld", b"hello world")
    assert encoded == b"DSSEv1 29 http://example.com/HelloWorld 11 hello world"


def test_securesystemslib_verifies_every_envelope_of_a_real_bundle(finished):
    state = finished.state()
    keys = {state.frozen.coordinator_key, *(member.key for member in state.members.values())}
    entries = (finished.bundle / "ledger.jsonl").read_bytes().splitlines()
    signers = set()
    for entry in [*entries, (finished.bundle / "manifest.json").read_bytes()]:
        signers |= set(verify_independently(entry, json.loads(entry)["signatures"][0]["keyid"]))
    assert signers == keys
    with pytest.raises(VerificationError):
        verify_independently(
            entries[0].replace(b"statement", b"Statement"), state.frozen.coordinator_key
        )


def test_no_other_bytes_pass_for_a_signed_envelope():
    entry, rng = Envelope.sign("type", b"payload", KEY).encode(), random.Random(0)
    assert Envelope.decode(entry, "type").is_signed_by(KEY.public)
    others = [entry + b"\n", entry.replace(b":", b": "), b"[" * 100_000, b"[]", b"null", b"\xff"]
    for at in range(len(entry)):
        changed = bytes([entry[at] ^ rng.randrange(1, 256)])
        others += [entry[:at], entry[:at] + changed + entry[at + 1 :]]
    for other in others:
        try:
            envelope = Envelope.decode(other, "type")
        except PeerError:
            continue
        assert not envelope.is_signed_by(KEY.public)


def test_sealed_bytes_open_only_whole_with_their_key_and_context():
    key = sealing.SealingKey()
    sealed = sealing.seal(b"coefficients", key.public, b"round 1")
    assert len(sealed) == len(b"coefficients") + sealing.OVERHEAD
    assert sealing.SealingKey(key.secret).unseal(sealed, b"round 1") == b"coefficients"
    for opener, data, info in [
        (key, sealed, b"round 2"),
        (key, sealed[:-1], b"round 1"),
        (key, b"", b"round 1"),
        (sealing.SealingKey(), sealed, b"round 1"),
    ]:
        with pytest.raises(PeerError):
            opener.unseal(data, info)
