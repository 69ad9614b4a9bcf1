"""A site's one outbound connection."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Self, TypeVar

import grpc

from safe_tui.errors import InputError, PeerError
from safe_tui.trust.certificates import Credential, Holder
from safe_tui.trust.signing import sha256
from safe_tui.wire import safe_pb2 as wire
from safe_tui.wire.addresses import Address
from safe_tui.wire.channels import POLL_SECONDS, PROTOCOL, open_channel
from safe_tui.wire.proxies import Proxy
from safe_tui.wire.safe_pb2_grpc import CoordinatorStub
from safe_tui.wire.statuses import UnreachableError, error_of, unreachable

T = TypeVar("T")
_DEADLINE = 30  # for small calls; transfers have none, and keepalive notices a dead link


class Link:
    """Calls raise `UnreachableError`, or the `PeerError` with which the coordinator refused."""

    def __init__(
        self, address: Address, proxy: Proxy | None, authority: str, credential: Credential
    ) -> None:
        holder = Holder.of(credential.certificate)
        if holder.expired:  # the server would only close the socket, with no reason
            raise InputError(
                f"The {holder.what} expired on {holder.expires:%Y-%m-%d}.",
                "Check this machine's clock, or ask the coordinator for a new invite.",
            )
        self.address = address
        self._channel = open_channel(address, proxy, authority, credential)
        self._calls = CoordinatorStub(self._channel)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._channel.close()

    async def greet(self) -> wire.Greeting:
        with self._errors():
            return await self._calls.Greet(
                wire.GreetRequest(), timeout=_DEADLINE, metadata=(PROTOCOL,)
            )

    async def enrol(self, signing_request: str, signing_key: str) -> str:
        request = wire.EnrolRequest(
            signing_request=signing_request, signing_key=bytes.fromhex(signing_key)
        )
        with self._errors():
            return (
                await self._calls.Enrol(request, timeout=_DEADLINE, metadata=(PROTOCOL,))
            ).certificate

    async def join(self) -> str:
        with self._errors():
            return (
                await self._calls.Join(wire.JoinRequest(), timeout=_DEADLINE, metadata=(PROTOCOL,))
            ).study_id

    async def sync(self, study_id: str, size: int, cosigned: str, *, wait: bool) -> wire.SyncReply:
        request = wire.SyncRequest(study_id=study_id, size=size, cosigned=cosigned, wait=wait)
        with self._errors():
            return await self._calls.Sync(
                request, timeout=_DEADLINE + POLL_SECONDS, metadata=(PROTOCOL,)
            )

    async def hand_in(
        self, study_id: str, entry: bytes, sealed: Iterable[bytes] | None = None
    ) -> str:
        """Send a statement, with its payload if it has one, and return the receipt."""
        statement = wire.Statement(study_id=study_id, envelope=entry)

        def parts(payload: Iterable[bytes]) -> Iterator[wire.UploadPart]:
            yield wire.UploadPart(statement=statement)
            yield from (wire.UploadPart(chunk=chunk) for chunk in payload)

        with self._errors():
            if sealed is None:
                return (
                    await self._calls.Submit(statement, timeout=_DEADLINE, metadata=(PROTOCOL,))
                ).proof
            return (await self._calls.Upload(parts(sealed), metadata=(PROTOCOL,))).proof

    async def exchange(self, study_id: str, message: bytes) -> wire.ExchangeReply:
        request = wire.ExchangeRequest(study_id=study_id, message=message)
        with self._errors():
            return await self._calls.Exchange(
                request, timeout=_DEADLINE + POLL_SECONDS, metadata=(PROTOCOL,)
            )

    async def download(self, study_id: str, digest: str, size: int) -> bytes:
        parts, received = [], 0
        with self._errors():
            call = self._calls.Download(
                wire.DownloadRequest(study_id=study_id, digest=digest), metadata=(PROTOCOL,)
            )
            async for chunk in call:
                parts.append(part := chunk.data)
                if (received := received + len(part)) > size or not part:
                    call.cancel()
                    break
        if sha256(model := b"".join(parts)) != digest:
            raise PeerError(
                "The coordinator sent another file than its ledger names.", "Tell the coordinator."
            )
        return model

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.aio.AioRpcError as failure:
            raise error_of(failure, self.address) from None
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            # gRPC cancels a call whose stream breaks, which is no request to stop this task.
            raise unreachable(self.address) from None


async def persist(
    attempt: Callable[[], Awaitable[T]],
    on_failure: Callable[[UnreachableError], None],
    patience: float = float("inf"),
) -> T:
    """Try again, with back-off, for as long as the coordinator cannot be reached."""
    loop, pause = asyncio.get_running_loop(), 0.1
    deadline = loop.time() + patience
    while True:
        try:
            return await attempt()
        except UnreachableError as error:
            if loop.time() >= deadline:
                raise
            on_failure(error)
        await asyncio.sleep(pause)
        pause = min(2 * pause, 1.0)
