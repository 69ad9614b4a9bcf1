"""Ed25519 signing keys, digests, and the fingerprints that people compare."""

import hashlib
import re
import secrets
from typing import Annotated

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import Field

from safe_tui.errors import InputError

PublicKey = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
"""An Ed25519 public key in hex."""


class SigningKey:
    def __init__(self, secret: str | None = None) -> None:
        """Restore a key from its secret in hex, or make a new one."""
        self.secret = secret or secrets.token_hex(32)
        self._key = Ed25519PrivateKey.from_private_bytes(bytes.fromhex(self.secret))
        self.public: PublicKey = self._key.public_key().public_bytes_raw().hex()

    def sign(self, message: bytes) -> bytes:
        return self._key.sign(message)


def verifies(key: PublicKey, signature: bytes, message: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(key)).verify(signature, message)
    except (InvalidSignature, ValueError):
        return False
    return True


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def fingerprint(data: bytes) -> str:
    """The first 128 bits of the SHA-256, in groups that can be read out over the phone."""
    digest = sha256(data)
    return "-".join(digest[start : start + 4] for start in range(0, 32, 4))


def key_fingerprint(key: PublicKey) -> str:
    return fingerprint(bytes.fromhex(key))


def parse_fingerprint(text: str) -> str:
    """A fingerprint as it was typed, in the spelling that SaFE prints."""
    digits = re.sub(r"[\s:-]", "", text).lower()
    if not re.fullmatch(r"[0-9a-f]{32}", digits):
        raise InputError(f"'{text}' is not a fingerprint.", "Give all 32 hex digits of it.")
    return "-".join(re.findall("....", digits))
