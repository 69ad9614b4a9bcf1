"""`safe simulate`."""
