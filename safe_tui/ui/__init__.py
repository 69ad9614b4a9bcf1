"""Widgets and the theme that both consoles share. They only read a home."""
