"""Runs a job's shards: in this process, in worker processes or on a cluster."""
