"""The `safe` command, and what all three commands share.

Commands import their work inside their bodies, so that `--help` loads nothing heavy.
"""
