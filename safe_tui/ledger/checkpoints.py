"""Checkpoints, the coordinator's signed word on a ledger's contents, and receipts under them.

The formats are c2sp.org's: signed-note, tlog-checkpoint, tlog-cosignature and tlog-proof.
"""

import re
from base64 import b64decode, b64encode
from dataclasses import dataclass
from hashlib import sha256
from typing import Self

from safe_tui.errors import PeerError
from safe_tui.ledger.merkle import Tree, proves_inclusion
from safe_tui.text import slug
from safe_tui.trust.signing import PublicKey, SigningKey, verifies

_SIGNATURE, _COSIGNATURE = b"\x01", b"\x04"  # the key types, which enter a key's id
_SIGNATURE_LINE = re.compile(r"— ([^\s+]+) (\S+)")
_MOST_CHARACTERS = 64 * 1024

_BODY = re.compile(r"(\S+)\n(0|[1-9][0-9]{0,17})\n(\S{43}=)\n")

RECEIPT_HEADER = "c2sp.org/tlog-proof@v1"
_PROOF = re.compile(
    re.escape(RECEIPT_HEADER) + r"\nextra (\S+)\nindex (0|[1-9][0-9]{0,17})((?:\n\S{43}=){0,64})"
)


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


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint whose signature has been made or verified here."""

    size: int
    root: bytes
    note: Note

    @classmethod
    def sign(cls, tree: Tree, size: int, origin: str, key: SigningKey) -> Self:
        root = tree.root(size)
        return cls(size, root, Note(f"{origin}\n{size}\n{to_base64(root)}\n").signed(origin, key))

    @classmethod
    def verify(cls, text: str, origin: str, key: PublicKey) -> Self:
        note = Note.parse(text)
        body = _BODY.fullmatch(note.text)
        if not body:
            raise malformed("checkpoint")
        if body[1] != origin:
            raise PeerError("The checkpoint is of another study.", "Use one of this study.")
        if not note.is_signed_by(origin, key):
            raise PeerError(
                "The checkpoint is not signed by this study's coordinator.", "Do not rely on it."
            )
        return cls(int(body[2]), from_base64(body[3]), note)

    def __str__(self) -> str:
        return str(self.note)

    def cosigned(self, site: str, key: SigningKey, time: int) -> Self:
        return type(self)(self.size, self.root, self.note.cosigned(slug(site), key, time))

    def is_cosigned_by(self, site: str, key: PublicKey) -> bool:
        return self.note.is_cosigned_by(slug(site), key)

    def is_part_of(self, tree: Tree) -> bool:
        """Whether `tree` begins with the history that this checkpoint vouches for."""
        return self.size <= tree.size and tree.root(self.size) == self.root


@dataclass(frozen=True)
class Receipt:
    """Offline proof that the ledger holds an entry.

    The entry travels in the format's `extra` line, so that a receipt stands alone.
    """

    entry: bytes
    index: int
    proof: tuple[bytes, ...]
    checkpoint: Checkpoint

    @classmethod
    def issue(cls, entry: bytes, index: int, tree: Tree, checkpoint: Checkpoint) -> Self:
        return cls(entry, index, tuple(tree.inclusion_proof(index, checkpoint.size)), checkpoint)

    @classmethod
    def verify(cls, text: str, origin: str, key: PublicKey) -> Self:
        top, _, signed = text.partition("\n\n")
        fields = _PROOF.fullmatch(top)
        if not fields:
            raise malformed("receipt")
        checkpoint = Checkpoint.verify(signed, origin, key)
        entry, index = from_base64(fields[1]), int(fields[2])
        proof = tuple(from_base64(line) for line in fields[3].split())
        if not proves_inclusion(entry, index, checkpoint.size, proof, checkpoint.root):
            raise PeerError("The receipt's proof does not hold.", "Do not rely on it.")
        return cls(entry, index, proof, checkpoint)

    def __str__(self) -> str:
        lines = [RECEIPT_HEADER, f"extra {to_base64(self.entry)}", f"index {self.index}"]
        return "\n".join([*lines, *map(to_base64, self.proof), "", str(self.checkpoint)])
