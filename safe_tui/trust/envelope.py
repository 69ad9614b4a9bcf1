"""DSSE envelopes with one Ed25519 signature.

An envelope has one spelling only, so nobody can alter its bytes and keep its signature, and it
fits on one line of a bundle's ledger.
"""

import json
from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import Self

from safe_tui.errors import PeerError
from safe_tui.trust.signing import PublicKey, SigningKey, verifies


@dataclass(frozen=True)
class Envelope:
    payload_type: str
    payload: bytes
    key_id: str
    signature: bytes

    @classmethod
    def sign(cls, payload_type: str, payload: bytes, key: SigningKey) -> Self:
        return cls(payload_type, payload, key.public, key.sign(pae(payload_type, payload)))

    @classmethod
    def decode(cls, data: bytes, payload_type: str) -> Self:
        """Parse an envelope of the given type. Its payload is not yet to be trusted."""
        try:
            fields = json.loads(data)
            (signature,) = fields["signatures"]
            envelope = cls(
                payload_type,
                b64decode(fields["payload"]),
                str(signature["keyid"]),
                b64decode(signature["sig"]),
            )
            if envelope.encode() == data:
                return envelope
        except (ValueError, TypeError, KeyError, RecursionError):
            pass
        raise PeerError(
            f"This is not a canonical DSSE envelope of type {payload_type}.",
            "It is damaged, or comes from another version of SaFE.",
        )

    def encode(self) -> bytes:
        return canonical_json(
            {
                "payload": b64encode(self.payload).decode(),
                "payloadType": self.payload_type,
                "signatures": [{"keyid": self.key_id, "sig": b64encode(self.signature).decode()}],
            }
        )

    def is_signed_by(self, key: PublicKey) -> bool:
        message = pae(self.payload_type, self.payload)
        return self.key_id == key and verifies(key, self.signature, message)


def pae(payload_type: str, payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding: the bytes that are signed."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def canonical_json(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()
