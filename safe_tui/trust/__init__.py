"""Keys, certificates, invites, signing and sealing, all on `cryptography`'s primitives."""
