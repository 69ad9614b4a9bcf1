"""Random numbers that are secret, and that the holder of their key can draw again."""

import secrets

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

KEY_BYTES = 32
_BITS = 52


def new_key() -> bytes:
    return secrets.token_bytes(KEY_BYTES)


class Draws:
    """The key stream of AES-256-CTR. Each call goes on where the last one ended."""

    def __init__(self, key: bytes | None = None) -> None:
        """Without a key, the operating system gives one, and nobody can draw the same again."""
        cipher = algorithms.AES256(new_key() if key is None else key)
        self._stream = Cipher(cipher, modes.CTR(bytes(16))).encryptor()

    def random(self, shape: int | tuple[int, ...]) -> NDArray[np.float64]:
        """Uniform, strictly between 0 and 1, and symmetric about a half."""
        words = np.frombuffer(self._bytes(8 * int(np.prod(shape))), "<u8").reshape(shape)
        return np.asarray(((words >> np.uint64(64 - _BITS)) + 0.5) / 2**_BITS, np.float64)

    def _bytes(self, count: int) -> bytes:
        return self._stream.update(bytes(count))
