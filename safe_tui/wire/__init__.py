"""The gRPC transport. `safe_pb2*` are generated from `protos/` by `make stubs`."""

import os

# Both must be set before gRPC loads. Its core would write failed handshakes over the screens,
# and its fork handlers stall the start of valuation workers, which never use gRPC.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
