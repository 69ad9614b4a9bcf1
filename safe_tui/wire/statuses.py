"""Carries errors across the wire. Only a `PeerError`'s text is ever sent."""

import grpc

from safe_tui.errors import (
    AccessError,
    OutOfTurnError,
    PeerError,
    SafeError,
    ThrottledError,
    VersionError,
)
from safe_tui.wire.addresses import Address

_STATUSES: dict[type[PeerError], grpc.StatusCode] = {
    AccessError: grpc.StatusCode.PERMISSION_DENIED,
    OutOfTurnError: grpc.StatusCode.FAILED_PRECONDITION,
    ThrottledError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    VersionError: grpc.StatusCode.UNIMPLEMENTED,
    PeerError: grpc.StatusCode.INVALID_ARGUMENT,
}
_MOST_CHARACTERS = 600  # the text travels in a header, whose size gRPC limits

_CAUSES = {
    "Connection refused": "nothing listens there",
    "not yet valid": "its certificate is not valid yet, so this machine's clock may be wrong",
    "has expired": "its certificate has expired",
    "CERTIFICATE_VERIFY_FAILED": "what answers is not the coordinator that made the invite",
    "certificate signature failure": "what answers is not the coordinator that made the invite",
    "proxy returned": "the proxy refused the connection",
    "Too many calls": "it asks this site to slow down",
    "resolving": "the name does not resolve",
    "Deadline Exceeded": "it did not answer in time",
}


class UnreachableError(SafeError):
    """A call failed for a reason that may pass."""


def status_of(error: Exception) -> tuple[grpc.StatusCode, str]:
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return status, f"{error.cause}\n{error.remedy}"[:_MOST_CHARACTERS]
    return grpc.StatusCode.INTERNAL, "The coordinator failed to handle the call."


def error_of(failure: grpc.aio.AioRpcError, address: Address) -> SafeError:
    details = failure.details() or ""
    if failure.code() == grpc.StatusCode.UNIMPLEMENTED:
        return VersionError()
    for kind, status in _STATUSES.items():
        if failure.code() == status and kind is not ThrottledError:
            cause, _, remedy = details[:_MOST_CHARACTERS].partition("\n")
            return kind(f"The coordinator refused: {cause}", remedy)
    return unreachable(address, details)


def unreachable(address: Address, details: str = "") -> UnreachableError:
    causes = (cause for sign, cause in _CAUSES.items() if sign in details)
    return UnreachableError(
        f"Cannot reach the coordinator at {address}: {next(causes, 'the call broke off')}.",
        "Check that the coordinator is running. `safe-agent doctor` finds other causes.",
    )
