"""A site's home and its keys, which are made here and never leave."""

from pathlib import Path

from safe_tui.errors import InputError
from safe_tui.federation.home import Home, StudyFolder
from safe_tui.records import StoredRecord
from safe_tui.trust.certificates import Credential
from safe_tui.trust.signing import PublicKey, SigningKey


class Identity(StoredRecord):
    site: str
    authority: str
    coordinator_key: PublicKey
    signing_secret: str
    tls_key: str
    certificate: str | None = None
    """None until the invite has been traded for it."""
    enrolled: int | None = None
    """When that was, in Unix seconds."""

    @property
    def signing_key(self) -> SigningKey:
        return SigningKey(self.signing_secret)

    @property
    def credential(self) -> Credential:
        assert self.certificate
        return Credential(certificate=self.certificate, key=self.tls_key)


class SiteFiles(StudyFolder):
    """A study's folder, with what only a site holds."""

    @property
    def journal(self) -> Path:
        return self.path / "journal.db"

    @property
    def outbox(self) -> Path:
        return self.path / "outbox"

    @property
    def receipts(self) -> Path:
        return self.path / "receipts"

    def receipt(self, index: int, kind: str) -> Path:
        return self.receipts / f"{index:06}-{kind}.tlog-proof"

    @property
    def checkpoint(self) -> Path:
        """A copy of the last checkpoint that the site witnessed, to hand to an auditor."""
        return self.path / "checkpoint"

    @property
    def gain(self) -> Path:
        return self.path / "gain.json"

    @property
    def evidence(self) -> Path:
        return self.path / "evidence"


class AgentHome(Home):
    role = "agent"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.keys_file = self.identity_folder / "keys.json"

    def identity(self) -> Identity:
        return Identity.load(self.keys_file)

    def site_name(self) -> str:
        return self.identity().site

    def joined(self) -> SiteFiles:
        folder = self.current_study()
        if not folder:
            raise InputError(
                f"{self.path} has not joined a study.", "Run `safe-agent join` until it succeeds."
            )
        return SiteFiles(folder.path)
