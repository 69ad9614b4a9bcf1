"""A study as one HTML file for a steering committee. It loads nothing, and runs no script."""

from safe_tui.report.page import REPORT_FILE, render_report

__all__ = ["REPORT_FILE", "render_report"]
