"""Differential privacy: DP-SGD for updates and the head, and its accounting."""
