"""What sites sign during a secure round. These are kept beside the ledger, not in it."""

from functools import cache
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter, ValidationError

from safe_tui.errors import OutOfTurnError, PeerError
from safe_tui.ledger.statements import Count
from safe_tui.protocol.secure.attempt import Attempt
from safe_tui.records import Digest, Record
from safe_tui.trust.masking import Element
from safe_tui.trust.signing import Envelope, SigningKey

PAYLOAD_TYPE = "application/vnd.safe.masking+json"
MOST_BYTES = 128 * 1024
"""Shares for 100 sites with the longest names take half of this."""

MessageKind = Literal["keys", "shares", "confirmation", "reveal"]


class _Message(Record):
    study: Digest
    round: Count
    attempt: Count
    site: str


class Keys(_Message):
    step: Literal["keys"] = "keys"
    cipher: Element
    """For the encryption of shares."""
    mask: Element


class Shares(_Message):
    step: Literal["shares"] = "shares"
    sealed: dict[str, Annotated[str, Field(pattern=r"^[0-9a-f]{184}$")]]
    """By recipient: a nonce, its two shares and a tag."""


class Confirmation(_Message):
    step: Literal["confirmation"] = "confirmation"
    parent: Digest
    roster: str
    survivors: tuple[str, ...]

    def names(self, attempt: Attempt, survivors: tuple[str, ...]) -> bool:
        due = (attempt.opened.parent, attempt.roster, survivors)
        return (self.parent, self.roster, self.survivors) == due


class Reveal(_Message):
    step: Literal["reveal"] = "reveal"
    seeds: dict[str, Element]
    """A share of each survivor's seed."""
    mask_keys: dict[str, Element]
    """A share of the mask key of each site that dropped out."""


Message = Keys | Shares | Confirmation | Reveal


def sign(message: Message, key: SigningKey) -> bytes:
    return Envelope.sign(PAYLOAD_TYPE, message.model_dump_json().encode(), key).encode()


def read(signed: bytes, attempt: Attempt) -> Message:
    """A message of this attempt, signed with its site's key on the roster. Or `PeerError`."""
    remedy = "Use the same version of SaFE on both sides."
    if len(signed) > MOST_BYTES:
        raise PeerError("The message is too large.", remedy)
    envelope = Envelope.decode(signed, PAYLOAD_TYPE)
    try:
        message = _messages().validate_json(envelope.payload)
    except ValidationError:
        raise PeerError("The message is of no step of secure aggregation.", remedy) from None
    if any(getattr(message, name) != due for name, due in attempt.stamp.items()):
        raise OutOfTurnError("The message is of another round.", "Read the ledger again.")
    key = attempt.seats.get(message.site)
    if not key or not envelope.is_signed_by(key):
        raise PeerError("The message is not signed by a site of this round.", "Do not rely on it.")
    return message


@cache
def _messages() -> TypeAdapter[Message]:
    return TypeAdapter(Annotated[Message, Field(discriminator="step")])
