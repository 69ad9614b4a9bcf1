"""HOST:PORT as people type it, and the HTTP CONNECT proxy through which it is reached.

gRPC's own reading of the environment skips upper-case names and drops a proxy that has no scheme.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from typing import Self
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from safe_tui.errors import InputError
from safe_tui.machine import is_loopback

_HOST_PORT = re.compile(r"([A-Za-z0-9._-]{1,253}|\[[0-9A-Fa-f:.]+\]):([0-9]{1,5})")

DIRECT = "none"


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = _HOST_PORT.fullmatch(text.strip())
        if not parts or not 0 < int(parts[2]) < 65536:
            raise InputError(
                f"'{text}' is not an address.",
                "Write HOST:PORT with a port from 1 to 65535, such as study.example.org:8443.",
            )
        return cls(parts[1], int(parts[2]))

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


@dataclass(frozen=True, repr=False)
class Proxy:
    address: Address
    credentials: str | None
    """user:password, as it stands in the URL."""

    @classmethod
    def parse(cls, text: str) -> Self:
        with suppress(ValueError, InputError):
            url = urlsplit(text.strip() if "://" in text else f"http://{text.strip()}")
            credentials, _, host = url.netloc.rpartition("@")
            if url.scheme == "http":
                return cls(Address.parse(host if url.port else f"{host}:80"), credentials or None)
        raise InputError(  # the text is not repeated, because it may hold a password
            "The proxy setting is not that of an HTTP CONNECT proxy.",
            "Write HTTPS_PROXY or --proxy as http://USER:PASSWORD@HOST:PORT, or use --proxy none.",
        )

    @property
    def url(self) -> str:
        login = f"{self.credentials}@" if self.credentials else ""
        return f"http://{login}{self.address}"

    @property
    def basic(self) -> bytes | None:
        return unquote(self.credentials).encode() if self.credentials else None


def proxy_for(address: Address, chosen: str | None = None) -> Proxy | None:
    """The chosen proxy, or else the environment's, which is not meant for this machine itself."""
    if chosen:
        return None if chosen == DIRECT else Proxy.parse(chosen)
    found = getproxies_environment()
    if "grpc" in found:  # grpc_proxy is never set for other programs' sake
        return Proxy.parse(found["grpc"])
    if is_loopback(address.host) or proxy_bypass_environment(str(address), found):
        return None
    for exempt in found.get("no", "").split(","):
        with suppress(ValueError):
            if ip_address(address.host.strip("[]")) in ip_network(exempt.strip(), strict=False):
                return None
    url = found.get("https") or found.get("http")
    return Proxy.parse(url) if url else None
