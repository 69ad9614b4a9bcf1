"""Receipts (c2sp.org/tlog-proof): offline proof that the ledger holds an entry."""

import re
from dataclasses import dataclass
from typing import Self

from safe_tui.errors import PeerError
from safe_tui.ledger.checkpoints import Checkpoint
from safe_tui.ledger.merkle import Tree, proves_inclusion
from safe_tui.ledger.notes import from_base64, malformed, to_base64
from safe_tui.trust.signing import PublicKey

HEADER = "c2sp.org/tlog-proof@v1"
_PROOF = re.compile(
    re.escape(HEADER) + r"\nextra (\S+)\nindex (0|[1-9][0-9]{0,17})((?:\n\S{43}=){0,64})"
)


@dataclass(frozen=True)
class Receipt:
    """The entry travels in the format's `extra` line, so that a receipt stands alone."""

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
        lines = [HEADER, f"extra {to_base64(self.entry)}", f"index {self.index}"]
        return "\n".join([*lines, *map(to_base64, self.proof), "", str(self.checkpoint)])
