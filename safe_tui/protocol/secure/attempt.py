"""What the ledger fixes about one try at a secure round."""

from dataclasses import dataclass
from typing import Any

from safe_tui.ledger.statements import Opened
from safe_tui.study.sites import threshold
from safe_tui.trust.signing import PublicKey, canonical_json, sha256


@dataclass(frozen=True)
class Attempt:
    opened: Opened
    roster: str
    """The roster's fingerprint when the attempt opened."""
    seats: dict[str, PublicKey]
    """The asked sites, with their keys on that roster."""
    quorum: int
    """The fewest updates in the sum, which is never below the threshold."""
    tag: str = ""
    """Of the step."""

    @property
    def key(self) -> tuple[str, int, int]:
        return self.tag, self.opened.round, self.opened.attempt

    @property
    def threshold(self) -> int:
        return threshold(len(self.seats))

    @property
    def stamp(self) -> dict[str, Any]:
        """What every message of this attempt says first."""
        opened = self.opened
        # So no message or mask of one step serves in another.
        study = sha256(canonical_json([opened.study, self.tag])) if self.tag else opened.study
        return {"study": study, "round": opened.round, "attempt": opened.attempt}

    def point(self, site: str) -> int:
        """Where the site's shares lie on each polynomial."""
        return self.opened.asked.index(site) + 1

    def purpose(self, *words: str) -> bytes:
        """Binds a derived key to this attempt, and to one use within it."""
        return canonical_json(["safe masking v1", self.stamp, *words])
