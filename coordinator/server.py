"""The gRPC face of the coordinator. Every call is denied unless its certificate allows it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from typing import Any

import grpc

from coordinator.intake import Intake
from coordinator.keeper import Keeper
from coordinator.presence import Presence
from coordinator.registry import Registry
from safe_tui.errors import AccessError, PeerError
from safe_tui.federation import statements as said
from safe_tui.federation.services import log
from safe_tui.trust.certificates import Holder, Role
from safe_tui.wire import safe_pb2 as wire
from safe_tui.wire.channels import CHUNK_BYTES, POLL_SECONDS
from safe_tui.wire.safe_pb2_grpc import CoordinatorServicer
from safe_tui.wire.statuses import status_of

Context = grpc.aio.ServicerContext[Any, Any]
_CHUNK_PATIENCE = 120


class Servicer(CoordinatorServicer):
    def __init__(
        self, keeper: Keeper, registry: Registry, intake: Intake, presence: Presence
    ) -> None:
        self._keeper = keeper
        self._state = keeper.state
        self._registry = registry
        self._intake = intake
        self._presence = presence

    async def Enrol(self, request: wire.EnrolRequest, context: Context) -> wire.EnrolReply:
        async with self._caller(context, "invitee") as holder:
            certificate = self._registry.enrol(holder, request.signing_request, request.signing_key)
            return wire.EnrolReply(certificate=certificate)

    async def Join(self, request: wire.JoinRequest, context: Context) -> wire.JoinReply:
        async with self._caller(context) as holder:
            key = self._registry.signing_key(holder.site)
            if key and key != self._state.members[holder.site].key:
                self._keeper.declare(
                    said.Enrolled(
                        time=said.now(), study=self._state.digest, site=holder.site, key=key
                    )
                )
            return wire.JoinReply(study_id=self._state.frozen.id)

    async def Sync(self, request: wire.SyncRequest, context: Context) -> wire.SyncReply:
        async with self._caller(context) as holder:
            self._require_study(request.study_id)
            if request.cosigned:
                self._keeper.take_cosignature(holder.site, request.cosigned)
            up_to_date = self._keeper.newsworthy_size <= request.size <= self._state.size
            if request.wait and up_to_date and not self._state.ending:
                await self._keeper.news.wait(POLL_SECONDS)
                self._authorise(holder, "site")  # the news may be its own revocation
            page = self._keeper.page(request.size)
            return wire.SyncReply(
                entries=page.entries,
                checkpoint=str(page.checkpoint),
                consistency=page.consistency,
                more=page.more,
            )

    async def Submit(self, request: wire.Statement, context: Context) -> wire.Receipt:
        async with self._caller(context) as holder:
            self._require_study(request.study_id)
            return wire.Receipt(proof=str(self._intake.submit(holder.site, request.envelope)))

    async def Upload(
        self, request_iterator: AsyncIterator[wire.UploadPart], context: Context
    ) -> wire.Receipt:
        async with self._caller(context) as holder:
            parts = _promptly(request_iterator)
            first = (await anext(parts, wire.UploadPart())).statement
            self._require_study(first.study_id)
            chunks = (part.chunk async for part in parts)
            receipt = await self._intake.upload(holder.site, first.envelope, chunks)
            return wire.Receipt(proof=str(receipt))

    async def Download(
        self, request: wire.DownloadRequest, context: Context
    ) -> AsyncIterator[wire.Chunk]:
        async with self._caller(context) as holder:
            self._require_study(request.study_id)
            if holder.site not in self._state.active:
                raise AccessError("Only a site on the roster gets a model.", "Approve the study.")
            # Heads lie in the same folder, and no site may read another's.
            parents = (each.opened.parent for each in reversed(self._state.rounds))
            if request.digest != self._state.model and request.digest not in parents:
                raise AccessError("The ledger names no such model.", "Read the ledger again.")
            with self._keeper.files.tensors.path(request.digest).open("rb") as model:
                while chunk := model.read(CHUNK_BYTES):
                    yield wire.Chunk(data=chunk)

    @asynccontextmanager
    async def _caller(self, context: Context, role: Role = "site") -> AsyncIterator[Holder]:
        """Identify and authorise the caller, and keep all but a `PeerError`'s text from it."""
        site = "a caller"
        try:
            holder = Holder.of(next(iter(context.auth_context()["x509_pem_cert"])).decode())
            site = holder.site
            self._authorise(holder, role)
            with self._presence.call(site) if role == "site" else nullcontext():
                yield holder
        except Exception as error:
            if isinstance(error, PeerError):
                log.warning("Refused %s: %s", site, error.cause)
            else:
                log.error("A call from %s failed: %r", site, error)
            await context.abort(*status_of(error))
            raise

    def _authorise(self, holder: Holder, role: Role) -> None:
        if holder.role != role:
            raise AccessError(f"This call is not for the role '{holder.role}'.", "Use `join`.")
        member = self._state.members.get(holder.site)
        if member and member.left == "revoked":
            raise AccessError(f"{holder.site} was revoked.", "Ask the coordinator why.")
        self._registry.check(holder)
        if not member:
            raise AccessError(f"{holder.site} is not in this study.", "Ask to be invited to it.")

    def _require_study(self, study_id: str) -> None:
        if study_id != self._state.frozen.id:
            raise AccessError("That is not the current study.", "Run `safe-agent join` again.")


async def _promptly(parts: AsyncIterator[wire.UploadPart]) -> AsyncIterator[wire.UploadPart]:
    while part := await asyncio.wait_for(anext(parts, None), _CHUNK_PATIENCE):
        yield part
