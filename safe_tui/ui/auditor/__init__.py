"""The screens of `safe audit --browse`."""
