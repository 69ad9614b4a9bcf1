"""What a ledger can say, the rules of what may follow what, and the state that results."""
