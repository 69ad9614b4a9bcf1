"""Checks a bundle offline, trusting neither the coordinator nor any site."""
