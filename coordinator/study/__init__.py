"""The coordinator's own work on a study, from its first entry to its report."""
