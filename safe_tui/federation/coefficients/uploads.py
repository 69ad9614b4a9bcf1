"""An update or a head on its way: salted, sealed to the coordinator, and named in a statement."""

import secrets
from dataclasses import dataclass

from safe_tui.errors import PeerError
from safe_tui.federation.coefficients import tensors
from safe_tui.federation.coefficients.heads import LAST_LAYER, own_head
from safe_tui.federation.coefficients.tensors import Layout, Tensors
from safe_tui.federation.history import statements as said
from safe_tui.study.settings import Study
from safe_tui.trust import sealing
from safe_tui.trust.envelope import canonical_json
from safe_tui.trust.signing import sha256

_HEADER_ROOM = 1024  # for the salt, and for a head's own tensor names


@dataclass(frozen=True)
class Parcel:
    statement: said.Upload
    plaintext: bytes
    sealed: bytes


def pack(
    content: Tensors,
    site: str,
    opened: said.Opened,
    key: sealing.SealingPublicKey,
    time: int,
    masked: said.Masked | None = None,
    spent: said.Spent | None = None,
) -> Parcel:
    # Without the salt, the public digest would confirm a guess at the coefficients.
    plaintext = tensors.encode(content, {"salt": secrets.token_hex(32)})
    sealed = sealing.seal(plaintext, key, context(opened.study, site, opened.stage, opened.round))
    statement = said.Upload(
        time=time,
        study=opened.study,
        site=site,
        kind=opened.stage,
        round=opened.round,
        parent=opened.parent,
        plaintext=sha256(plaintext),
        sealed=sha256(sealed),
        sealed_bytes=len(sealed),
        masked=masked,
        spent=spent,
    )
    return Parcel(statement, plaintext, sealed)


def unpack(upload: said.Upload, sealed: bytes, key: sealing.SealingKey, layout: Layout) -> bytes:
    """The plaintext of an upload that is whole and sound. Otherwise raises `PeerError`."""
    if len(sealed) != upload.sealed_bytes or sha256(sealed) != upload.sealed:
        raise PeerError("The payload is cut short, or is not the one signed.", "Send it again.")
    plaintext = key.unseal(sealed, context(upload.study, upload.site, upload.kind, upload.round))
    if sha256(plaintext) != upload.plaintext:
        raise PeerError("The sealed content is not the one signed.", "Seal and sign it again.")
    tensors.check(tensors.decode(plaintext), layout)
    return plaintext


def due_layout(study: Study, stage: said.Stage, model: Tensors) -> Layout:
    """What an upload must hold. A frozen backbone does not change, so it is not sent."""
    if stage == "head":
        return tensors.layout_of(own_head(model))
    sent = LAST_LAYER if study.model.freeze_backbone else ""
    return {name: form for name, form in tensors.layout_of(model).items() if name.startswith(sent)}


def most_sealed_bytes(frozen: said.Frozen) -> int:
    """A head is a copy of the model's last layer in shape, so it is never the larger."""
    widening = 2 if frozen.study.privacy.secure_aggregation else 1  # float32 to a masked word
    return widening * frozen.model_bytes + _HEADER_ROOM + sealing.OVERHEAD


def context(study: str, site: str, stage: said.Stage, number: int) -> bytes:
    """HPKE's `info`: sealed bytes open only for the study, site, kind and round that they name."""
    return canonical_json(["safe upload v1", study, site, stage, number])
