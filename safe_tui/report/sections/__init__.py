"""The report's sections, in the order of TRIPOD+AI. Each may also add to the appendix."""

from safe_tui.report.sections import (
    audit,
    limits,
    model,
    patients,
    performance,
    shares,
    sites,
    summary,
)

SECTIONS = (
    summary.write,
    sites.write,
    patients.write,
    model.write,
    performance.write,
    shares.write,
    limits.write,
    audit.write,
)
