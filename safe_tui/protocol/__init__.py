"""The rules of a study, the state that a ledger gives, and secure sums. Nothing here does I/O."""
