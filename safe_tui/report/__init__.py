"""A study as one HTML file for a steering committee. It loads nothing, and runs no script."""

from safe_tui.report.page import render_report

__all__ = ["render_report"]
