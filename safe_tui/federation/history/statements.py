"""The facts that a ledger can hold. Each is JSON in a DSSE envelope, with one signer."""

import json
import time
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, StrictInt, TypeAdapter, ValidationError

from safe_tui.errors import NewerFormatError, PeerError
from safe_tui.records import Digest, Record, is_newer
from safe_tui.study.settings import Study
from safe_tui.study.sites import SiteName
from safe_tui.trust.envelope import Envelope
from safe_tui.trust.sealing import SealingPublicKey
from safe_tui.trust.signing import PublicKey, SigningKey
from safe_tui.valuation import Assessment

PAYLOAD_TYPE = "application/vnd.safe.statement+json"
MOST_MODEL_BYTES = 1024**3
MOST_ENTRY_BYTES = 8 * 1024**2

StudyId = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
Count = Annotated[StrictInt, Field(ge=1, lt=2**53)]
Stage = Literal["update", "head"]
"""What a round collects. The round of heads follows the last round of updates."""


class Scores(Record):
    accuracy: float
    auroc: float | None
    """None where the test set has one class only."""


class _Statement(Record):
    time: Annotated[StrictInt, Field(ge=0, lt=2**36)]
    """Unix seconds by the signer's clock. No rule rests on it."""


class Frozen(_Statement):
    """The first entry. The SHA-256 of its payload is the study's digest."""

    kind: Literal["frozen"] = "frozen"
    format: Literal[1] = 1
    id: StudyId
    study: Study
    test_commitment: Digest
    test_rows: Count
    first_model: Digest
    model_bytes: Annotated[Count, Field(le=MOST_MODEL_BYTES)]
    coordinator_key: PublicKey
    sealing_key: SealingPublicKey


class _OfStudy(_Statement):
    study: Digest


class Invited(_OfStudy):
    """A site that the study did not name at the start."""

    kind: Literal["invited"] = "invited"
    site: SiteName


class Enrolled(_OfStudy):
    kind: Literal["enrolled"] = "enrolled"
    site: SiteName
    key: PublicKey


class Seat(Record):
    site: SiteName
    key: PublicKey


class Roster(_OfStudy):
    kind: Literal["roster"] = "roster"
    seats: tuple[Seat, ...]


class Opened(_OfStudy):
    kind: Literal["opened"] = "opened"
    stage: Stage
    round: Count
    parent: Digest
    asked: tuple[SiteName, ...]
    attempt: Count = 1
    """A secure round that cannot go on opens again, and its sites make fresh secrets."""


class Closed(_OfStudy):
    kind: Literal["closed"] = "closed"
    stage: Stage
    round: Count
    absent: tuple[SiteName, ...]


class Averaged(_OfStudy):
    kind: Literal["averaged"] = "averaged"
    round: Count
    model: Digest
    scores: Scores


class Revoked(_OfStudy):
    kind: Literal["revoked"] = "revoked"
    site: SiteName


class Finished(_OfStudy):
    """The result."""

    kind: Literal["finished"] = "finished"
    model: Digest
    games: tuple[Digest, ...]
    ensemble: Scores
    assessment: Assessment


class Failed(_OfStudy):
    kind: Literal["failed"] = "failed"
    reason: Annotated[str, Field(max_length=1000)]


class BySite(_OfStudy):
    """Signed by the site that it names. The coordinator signs every other statement."""

    site: SiteName


class Approval(BySite):
    kind: Literal["approval"] = "approval"
    rows: Count
    number: Count
    """Counts the site's approvals, so that an old one cannot be entered again."""


class Masked(Record):
    attempt: Count
    rows: Count
    """The weight that the site gave its update under the masks."""


class Spent(Record):
    """A site's own account of its privacy budget, with this upload."""

    epsilon: Annotated[float, Field(ge=0)]
    in_all: Annotated[float, Field(ge=0)]
    """With its other studies on the same cohort."""


class Upload(BySite):
    kind: Stage
    round: Count
    parent: Digest
    plaintext: Digest
    sealed: Digest
    sealed_bytes: Count
    masked: Masked | None = None
    spent: Spent | None = None

    @property
    def attempt(self) -> int:
        return self.masked.attempt if self.masked else 1


class Withdrawal(BySite):
    kind: Literal["withdrawal"] = "withdrawal"


SiteStatement = Approval | Upload | Withdrawal
LaterStatement = (
    Invited
    | Enrolled
    | Roster
    | Opened
    | Closed
    | Averaged
    | Revoked
    | Finished
    | Failed
    | SiteStatement
)
Statement = Frozen | LaterStatement


def now() -> int:
    return int(time.time())


def sign(statement: Statement, key: SigningKey) -> bytes:
    """The ledger entry for a statement. Defaults are spelt out, so later ones cannot alter it."""
    return Envelope.sign(PAYLOAD_TYPE, statement.model_dump_json().encode(), key).encode()


def decode(entry: bytes) -> tuple[Envelope, Statement]:
    """Parse an entry without checking who signed it: for that, see `replay.admit`."""
    remedy = "It is damaged, or comes from another version of SaFE."
    if len(entry) > MOST_ENTRY_BYTES:
        raise PeerError("The statement is too large.", remedy)
    envelope = Envelope.decode(entry, PAYLOAD_TYPE)
    try:
        statement = _statements().validate_json(envelope.payload)
    except ValidationError as error:
        if is_newer(error):
            raise NewerFormatError("The study") from None
        raise PeerError("The statement does not have the form of any known kind.", remedy) from None
    json.loads(envelope.payload, object_pairs_hook=_refuse_repeated_keys)
    return envelope, statement


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> None:
    # Parsers differ on which of two equal keys counts, so two auditors could read two facts.
    if len(dict(pairs)) < len(pairs):
        raise PeerError("The statement gives one key twice.", "Sign an unambiguous statement.")


@cache
def _statements() -> TypeAdapter[Statement]:
    return TypeAdapter(Annotated[Statement, Field(discriminator="kind")])
