"""The gRPC transport. `safe_pb2*` are generated from `protos/` by `make stubs`."""

import os

# These must be set before gRPC loads. Its core would write failed handshakes over the screens,
# and its fork handlers stall the start of valuation workers, which never use gRPC.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
# Names resolve as they do for every other program on the machine, and for `doctor`.
os.environ.setdefault("GRPC_DNS_RESOLVER", "native")
# `proxy_for` alone chooses the route. Unless this is set, gRPC lets `no_proxy` overrule it.
os.environ["no_grpc_proxy"] = ""  # noqa: SIM112 - gRPC reads only this spelling
