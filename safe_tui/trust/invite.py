"""The file that lets one named site enrol, once."""

from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from pydantic import model_validator

from safe_tui.errors import AccessError, InputError
from safe_tui.records import StoredRecord
from safe_tui.trust.certificates import Credential, Holder
from safe_tui.trust.signing import PublicKey

_MOST_BYTES = 64 * 1024
_REMEDY = "Use the SITE.invite file just as the coordinator sent it, or ask for a new one."


class Invite(StoredRecord):
    site: str
    address: str
    authority: str
    coordinator_key: PublicKey
    credential: Credential

    @model_validator(mode="after")
    def _holds_usable_keys(self) -> Self:
        # gRPC would report any of these only as a failed handshake.
        try:
            x509.load_pem_x509_certificate(self.authority.encode())
            serialization.load_pem_private_key(self.credential.key.encode(), password=None)
            holder = Holder.of(self.credential.certificate)
        except (ValueError, TypeError, AccessError, x509.ExtensionNotFound):
            raise ValueError("its certificates or its key cannot be read") from None
        if (holder.role, holder.site) != ("invitee", self.site):
            raise ValueError("its certificate is not for the site that it names")
        return self


def read_invite(path: Path) -> Invite:
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is too large to be an invite.", _REMEDY)
    return Invite.load(path, _REMEDY)
