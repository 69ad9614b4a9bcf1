"""C2SP signed notes (c2sp.org/signed-note) and cosignatures (c2sp.org/tlog-cosignature)."""

import re
from base64 import b64decode, b64encode
from dataclasses import dataclass
from hashlib import sha256
from typing import Self

from safe_tui.errors import PeerError
from safe_tui.trust.signing import PublicKey, SigningKey, verifies

_SIGNATURE, _COSIGNATURE = b"\x01", b"\x04"  # the key types, which enter a key's id
_SIGNATURE_LINE = re.compile(r"— ([^\s+]+) (\S+)")
_MOST_CHARACTERS = 64 * 1024


@dataclass(frozen=True)
class Note:
    text: str
    signatures: tuple[tuple[str, bytes], ...] = ()
    """Each key's name, and its id followed by what it signed with."""

    @classmethod
    def parse(cls, note: str) -> Self:
        text, gap, block = note.rpartition("\n\n")
        lines = [_SIGNATURE_LINE.fullmatch(line) for line in block[:_MOST_CHARACTERS].split("\n")]
        well_formed = gap and block.endswith("\n") and all(lines[:-1])
        if not well_formed or len(note) > _MOST_CHARACTERS or re.search(r"[\0-\t\v-\x1f]", note):
            raise malformed("signed note")
        return cls(text + "\n", tuple((line[1], from_base64(line[2])) for line in lines if line))

    def __str__(self) -> str:
        lines = (f"— {name} {to_base64(blob)}\n" for name, blob in self.signatures)
        return f"{self.text}\n{''.join(lines)}"

    def signed(self, name: str, key: SigningKey) -> Self:
        blob = _key_id(name, _SIGNATURE, key.public) + key.sign(self.text.encode())
        return type(self)(self.text, (*self.signatures, (name, blob)))

    def cosigned(self, name: str, key: SigningKey, time: int) -> Self:
        signature = key.sign(self._cosigned_text(time))
        blob = _key_id(name, _COSIGNATURE, key.public) + time.to_bytes(8) + signature
        return type(self)(self.text, (*self.signatures, (name, blob)))

    def is_signed_by(self, name: str, key: PublicKey) -> bool:
        blobs = self._by(name, _key_id(name, _SIGNATURE, key))
        return bool(blobs) and all(verifies(key, blob, self.text.encode()) for blob in blobs)

    def is_cosigned_by(self, name: str, key: PublicKey) -> bool:
        blobs = self._by(name, _key_id(name, _COSIGNATURE, key))
        return bool(blobs) and all(
            verifies(key, blob[8:], self._cosigned_text(int.from_bytes(blob[:8]))) for blob in blobs
        )

    def _by(self, name: str, key_id: bytes) -> list[bytes]:
        return [blob[4:] for by, blob in self.signatures if by == name and blob[:4] == key_id]

    def _cosigned_text(self, time: int) -> bytes:
        return f"cosignature/v1\ntime {time}\n{self.text}".encode()


def _key_id(name: str, key_type: bytes, key: PublicKey) -> bytes:
    return sha256(name.encode() + b"\n" + key_type + bytes.fromhex(key)).digest()[:4]


def to_base64(data: bytes) -> str:
    return b64encode(data).decode()


def from_base64(text: str) -> bytes:
    """Decode standard base64, in its one canonical spelling."""
    try:
        data = b64decode(text)
    except ValueError:
        raise malformed("base64 field") from None
    if to_base64(data) != text:
        raise malformed("base64 field")
    return data


def malformed(what: str) -> PeerError:
    return PeerError(f"This is not a well-formed {what}.", "Get an undamaged copy.")
