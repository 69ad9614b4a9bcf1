"""Updates, heads and models: their files, their way to the coordinator, their sums and games."""
