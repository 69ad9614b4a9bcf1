"""Checkpoints (c2sp.org/tlog-checkpoint): the coordinator's signed word on a ledger's contents."""

import re
from dataclasses import dataclass
from typing import Self

from safe_tui.errors import PeerError
from safe_tui.ledger.merkle import Tree
from safe_tui.ledger.notes import Note, from_base64, malformed, to_base64
from safe_tui.text import slug
from safe_tui.trust.signing import PublicKey, SigningKey

_BODY = re.compile(r"(\S+)\n(0|[1-9][0-9]{0,17})\n(\S{43}=)\n")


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
