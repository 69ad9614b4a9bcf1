"""The primitives of secure aggregation: X25519, HKDF-SHA256, AES-256-GCM and AES-256-CTR."""

import secrets
from collections.abc import Iterable
from typing import Annotated

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray
from pydantic import Field

from safe_tui.errors import PeerError
from safe_tui.trust import shamir

Element = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
"""32 bytes in hex: a secret, a share of one, or an X25519 public key."""
WORD = np.dtype("<u8")

_NONCE_BYTES = 12
_BLOCK_WORDS = 2**13  # so that every mask of a block is added while it is in the cache
_ZEROS = memoryview(bytes(_BLOCK_WORDS * WORD.itemsize))


def element(number: int) -> Element:
    return f"{number:064x}"


def new_secret() -> Element:
    return element(secrets.randbelow(shamir.PRIME))


class AgreementKey:
    def __init__(self, secret: Element) -> None:
        self._key = X25519PrivateKey.from_private_bytes(bytes.fromhex(secret))
        self.public: Element = self._key.public_key().public_bytes_raw().hex()

    def agree(self, public: Element, purpose: bytes) -> bytes:
        """The key that this side and the holder of `public` both derive."""
        try:
            shared = self._key.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(public)))
        except ValueError:
            raise PeerError("A key for masking is not valid.", "Make a new one.") from None
        return derive(shared, purpose)


def derive(secret: bytes, purpose: bytes) -> bytes:
    return HKDF(SHA256(), 32, salt=None, info=purpose).derive(secret)


def encrypt(key: bytes, plaintext: bytes) -> bytes:
    nonce = secrets.token_bytes(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, plaintext, None)


def decrypt(key: bytes, sealed: bytes) -> bytes | None:
    try:
        return AESGCM(key).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
    except (InvalidTag, ValueError):
        return None


class Masks:
    """Streams of pseudorandom words, each to be added or subtracted modulo 2^64."""

    def __init__(self, keys: Iterable[tuple[bytes, bool]]) -> None:
        """Each key, which is used for nothing else, and whether its stream is added."""
        self._streams = [
            (Cipher(algorithms.AES256(key), modes.CTR(bytes(16))).encryptor(), added)
            for key, added in keys
        ]
        self._buffer = bytearray(len(_ZEROS) + 16)  # `update_into` wants a block to spare

    def apply(self, words: NDArray[np.uint64]) -> None:
        """In place, to a flat array. The next call goes on where this one ends."""
        for at in range(0, len(words), _BLOCK_WORDS):
            block = words[at : at + _BLOCK_WORDS]
            mask = np.frombuffer(self._buffer, WORD, len(block))
            for stream, added in self._streams:
                stream.update_into(_ZEROS[: block.nbytes], self._buffer)
                (np.add if added else np.subtract)(block, mask, out=block)
