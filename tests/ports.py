"""Addresses for test servers, which stay free while a server is stopped and started again."""

import itertools
import os
import socket
from contextlib import suppress

# Below the ports that Linux gives to outgoing connections, with a block for each pytest worker.
_BLOCK = 2_000
_FIRST = 12_000 + _BLOCK * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 10)
_TURNS = itertools.count(os.getpid())


def free_address():
    for turn in itertools.islice(_TURNS, _BLOCK):
        port = _FIRST + turn % _BLOCK
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return f"127.0.0.1:{port}"
    raise OSError("No port is free.")
