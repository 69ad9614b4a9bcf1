"""The ways to solve a game. Each cuts its work into shards, and none imports numba until run."""
