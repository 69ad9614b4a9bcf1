"""`safe demo`: a real coordinator and real agent processes, over TLS on loopback."""
