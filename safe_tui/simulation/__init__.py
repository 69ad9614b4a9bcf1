"""A whole study in one process, and how near its values are to those of retraining."""
