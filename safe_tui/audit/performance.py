"""Compares the figures that a result gives for the test set with those that are recomputed."""

from collections.abc import Iterator

from safe_tui.audit.report import AuditError
from safe_tui.outcomes.performance import Performance
from safe_tui.study.schema import value_key

_STEP, _SLOPE_STEP = 0.0011, 0.011
"""A network's last bits differ between machines, and can round a figure the other way."""


def require_performance(claimed: Performance | None, found: Performance | None) -> None:
    theirs, ours = dict(_figures(claimed)), dict(_figures(found))
    for name in ours | theirs:
        said, due = theirs.get(name), ours.get(name)
        step = _SLOPE_STEP if name.endswith("slope") else _STEP
        if said != due and (said is None or due is None or abs(said - due) > step):
            raise AuditError(f"Rule 'performance': {name} is {said}, but recomputing gives {due}.")


def _figures(performance: Performance | None) -> Iterator[tuple[str, float | None]]:
    if not performance:
        return
    # A test set that was saved again may spell a subgroup otherwise.
    groups = (
        (f"subgroups[{value_key(each.name)}]", each.figures) for each in performance.subgroups
    )
    bins = ((f"calibration[{at}]", each) for at, each in enumerate(performance.calibration))
    yield "the number of subgroups", len(performance.subgroups)
    for part, record in (("overall", performance.overall), *groups, *bins):
        for name, figure in record:
            if isinstance(figure, tuple):
                yield from ((f"{part}.{name}[{at}]", each) for at, each in enumerate(figure))
            else:
                yield f"{part}.{name}", figure
