"""`join`: makes the site's keys, trades the invite for a certificate, and fetches the study."""

import re
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from institution_agent.home import AgentHome, Identity, SiteFiles
from institution_agent.link import Link, persist
from institution_agent.site import Site, checked_dataset
from safe_tui.data import Dataset
from safe_tui.errors import AccessError, InputError, PeerError
from safe_tui.federation import statements as said
from safe_tui.federation.home import Manifest
from safe_tui.federation.state import StudyState
from safe_tui.trust.certificates import Holder, new_tls_key, signing_request
from safe_tui.trust.invite import Invite, read_invite
from safe_tui.trust.signing import SigningKey
from safe_tui.wire.addresses import Address
from safe_tui.wire.statuses import UnreachableError

PATIENCE = 45.0
"""Seconds that `join` waits for the coordinator."""


async def join(
    home: AgentHome,
    invite_file: Path | None,
    data: Path,
    address: Address | None = None,
    on_wait: Callable[[UnreachableError], None] = lambda error: None,
    patience: float = PATIENCE,
    hold_back: float = 0,
) -> tuple[StudyState, Dataset]:
    """Every step can be repeated, so a failed `join` is mended by running it again."""
    data.stat()  # a mistyped path should not spend the invite
    invite = read_invite(invite_file) if invite_file else None
    if not home.exists and not invite:
        raise InputError(f"{home.path} is not enrolled.", "Give its invite with --invite FILE.")
    earlier = home.manifest() if home.exists else None
    home.create()
    with home.lock():
        known = home.identity() if home.keys_file.exists() else None
        identity = _identity(home, known, invite)
        dialled = earlier.address if earlier and (identity.certificate or not invite) else None
        address = address or Address.parse(dialled or (invite.address if invite else ""))
        manifest = (earlier or Manifest(role="agent", address="")).model_copy(
            update={"address": str(address)}
        )
        identity.save(home.keys_file)  # before they are used, so a lost reply loses nothing
        home.save_manifest(manifest)
        if invite:
            identity = await _enrol(identity, invite, address, on_wait, patience)
            identity.save(home.keys_file)

        async with Link(address, identity.authority, identity.credential) as link:
            study_id = await persist(link.join, on_wait, patience)
            if not re.fullmatch(r"[0-9a-f]{32}", study_id):  # it becomes a folder's name
                raise PeerError("The coordinator sent a malformed study id.", "Tell it so.")
            files = SiteFiles(home.study_folder(study_id).path)
            files.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            with closing(Site(home, files)) as site:
                await persist(lambda: site.sync(link), on_wait, patience)
                state = site.state

        joined = manifest.model_copy(
            update={"study": study_id, "data": data.absolute(), "hold_back": hold_back}
        )
        if manifest.study != study_id:
            home.save_manifest(joined)  # so that `check` can explain a file that fails below
        dataset = checked_dataset(state, data)
        home.save_manifest(joined)
        return state, dataset


def _identity(home: AgentHome, known: Identity | None, invite: Invite | None) -> Identity:
    if known and known.certificate:
        if invite and (invite.site, invite.coordinator_key) != (known.site, known.coordinator_key):
            raise InputError(
                f"{home.path} is enrolled as {known.site}, and this invite is for another site "
                "or from another coordinator.",
                "Name a new home for it.",
            )
        return known
    if not invite:
        raise InputError(f"{home.path} is not enrolled.", "Give its invite with --invite FILE.")
    return Identity(
        site=invite.site,
        authority=invite.authority,
        coordinator_key=invite.coordinator_key,
        signing_secret=known.signing_secret if known else SigningKey().secret,
        tls_key=known.tls_key if known else new_tls_key(),
    )


async def _enrol(
    identity: Identity,
    invite: Invite,
    address: Address,
    on_wait: Callable[[UnreachableError], None],
    patience: float,
) -> Identity:
    if identity.certificate and Holder.of(invite.credential.certificate).expired:
        return identity
    request, key = signing_request(identity.tls_key), identity.signing_key.public
    try:
        async with Link(address, invite.authority, invite.credential) as link:
            certificate = await persist(lambda: link.enrol(request, key), on_wait, patience)
    except AccessError as error:
        if identity.certificate:
            return identity  # it has no need of this invite
        raise InputError(error.cause, error.remedy) from None
    try:
        Holder.of(certificate)
    except ValueError:
        raise PeerError("The coordinator sent a malformed certificate.", "Tell it so.") from None
    enrolled = identity.enrolled or said.now()
    return identity.model_copy(update={"certificate": certificate, "enrolled": enrolled})
