"""An append-only log in public formats: RFC 9162's Merkle tree, C2SP checkpoints and receipts."""
