"""Whole studies in one process, and the retraining that their values are held against."""
