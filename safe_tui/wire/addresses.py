"""HOST:PORT, as people type it."""

import re
from dataclasses import dataclass
from typing import Self

from safe_tui.errors import InputError

_HOST_PORT = re.compile(r"([A-Za-z0-9._-]{1,253}|\[[0-9A-Fa-f:.]+\]):([0-9]{1,5})")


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
