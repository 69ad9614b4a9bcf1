"""A study as a paper's results section: one HTML page, with its tables and figures as files."""

from safe_tui.report.page import REPORT_FILE, compose, render_page, render_report

__all__ = ["REPORT_FILE", "compose", "render_page", "render_report"]
