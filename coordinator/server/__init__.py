"""Answers the sites' calls."""
