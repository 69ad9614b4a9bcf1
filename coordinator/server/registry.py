"""Who may call: the invite and the certificate in force for each site. It outlives a study."""

from coordinator.home import CoordinatorHome
from safe_tui.database import open_database
from safe_tui.errors import AccessError, PeerError
from safe_tui.trust.certificates import Authority, Holder, Invite, certifies, requested_key
from safe_tui.trust.signing import PublicKey

_TABLES = """
CREATE TABLE IF NOT EXISTS invites (site TEXT PRIMARY KEY, serial TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS sites (
    site TEXT PRIMARY KEY, invite TEXT NOT NULL, serial TEXT NOT NULL,
    certificate TEXT NOT NULL, signing_key TEXT NOT NULL
)
"""
_ASK_AGAIN = "Ask the coordinator for a new invite."


class Registry:
    def __init__(self, home: CoordinatorHome) -> None:
        self._home = home
        self._identity = home.identity()
        self._authority = Authority(self._identity.authority)
        self._database = open_database(home.registry_file, _TABLES)

    def close(self) -> None:
        self._database.close()

    def invite(self, site: str, address: str) -> None:
        """Write the site's invite file. An earlier invite stops working."""
        credential = self._authority.invitee_credential(site)
        with self._database:
            serial = Holder.of(credential.certificate).serial
            self._database.execute("REPLACE INTO invites VALUES (?, ?)", (site, serial))
        file = self._home.invite_file(site)
        file.parent.mkdir(mode=0o700, exist_ok=True)
        Invite(
            site=site,
            address=address,
            authority=self._identity.authority.certificate,
            coordinator_key=self._identity.signing_key.public,
            credential=credential,
        ).save(file)

    def enrol(self, invitee: Holder, request: str, signing_key: bytes) -> str:
        """Trade an invite for a certificate. The same keys get the same certificate again."""
        if len(signing_key) != 32:
            raise PeerError("The signing key is not an Ed25519 key.", "Join again.")
        tls_key = requested_key(request)
        earlier = self._database.execute(
            "SELECT certificate, signing_key FROM sites WHERE site = ? AND invite = ?",
            (invitee.site, invitee.serial),
        ).fetchone()
        if earlier:
            if earlier[1] == signing_key.hex() and certifies(earlier[0], tls_key):
                return str(earlier[0])
            raise AccessError(
                "This invite has already been used.",
                "If you did not use it, tell the coordinator at once. Ask for a new invite.",
            )
        certificate = self._authority.site_certificate(invitee.site, tls_key)
        serial = Holder.of(certificate).serial
        with self._database:
            self._database.execute(
                "REPLACE INTO sites VALUES (?, ?, ?, ?, ?)",
                (invitee.site, invitee.serial, serial, certificate, signing_key.hex()),
            )
        return certificate

    def check(self, holder: Holder) -> None:
        """Raise `AccessError` unless the certificate is in force. TLS checks only at connection."""
        table, what = "sites" if holder.role == "site" else "invites", holder.what
        if holder.expired:
            raise AccessError(f"This {what} has expired.", _ASK_AGAIN)
        query = f"SELECT 1 FROM {table} WHERE site = ? AND serial = ?"
        if not self._database.execute(query, (holder.site, holder.serial)).fetchone():
            raise AccessError(f"This {what} was revoked, or replaced by a newer one.", _ASK_AGAIN)

    def is_used(self, invitee: Holder) -> bool:
        query = "SELECT 1 FROM sites WHERE site = ? AND invite = ?"
        return bool(self._database.execute(query, (invitee.site, invitee.serial)).fetchone())

    def signing_key(self, site: str) -> PublicKey | None:
        query = "SELECT signing_key FROM sites WHERE site = ?"
        row = self._database.execute(query, (site,)).fetchone()
        return row[0] if row else None

    def revoke(self, site: str) -> None:
        with self._database:
            self._database.execute("DELETE FROM invites WHERE site = ?", (site,))
            self._database.execute("DELETE FROM sites WHERE site = ?", (site,))
        self._home.invite_file(site).unlink(missing_ok=True)

    def invited(self) -> list[str]:
        return [site for (site,) in self._database.execute("SELECT site FROM invites")]
