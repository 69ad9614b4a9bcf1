"""Ways of valuing, each against retraining."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from safe_tui.simulation.fidelity import Fidelity
from safe_tui.simulation.retraining import Retrained
from safe_tui.simulation.running import Outcome
from safe_tui.simulation.scenario import Scenario
from safe_tui.valuation import Valuation, limits, value


class _Entry(NamedTuple):
    method: str
    values: Sequence[float]
    seconds: float
    """The CPU time that it takes once the study's own model is trained."""


def compare(
    scenario: Scenario, outcome: Outcome, paper: Outcome, retrained: Sequence[Retrained]
) -> list[dict[str, Any]]:
    """`retrained` is the truth, and then the floor if there is one. `paper` may be `outcome`."""
    truth = _values(retrained[0].valuation)
    return [
        {
            "method": entry.method,
            "values": list(entry.values),
            **Fidelity.of(entry.values, truth).model_dump(mode="json"),
            "seconds": entry.seconds,
        }
        for entry in _entries(scenario, outcome, paper, retrained)
    ]


def _entries(
    scenario: Scenario, outcome: Outcome, paper: Outcome, retrained: Sequence[Retrained]
) -> Iterator[_Entry]:
    study, players, truth = scenario.study, scenario.players, retrained[0]
    for method, each in ("safe", outcome), ("safe-paper", paper):
        if method == "safe" or paper is not outcome:
            seconds = each.head_seconds + each.value_seconds
            yield _Entry(method, _values(each.assessment.valuation), seconds)

    started = time.process_time()
    sampled = value(
        paper.game,
        metric=study.valuation.metric,
        engine="tmc",
        samples=max(limits.MIN_SAMPLES, len(truth.worths)),
        seed=study.training.seed,
        workers=1,
    )
    yield _Entry("tmc", _values(sampled), paper.head_seconds + time.process_time() - started)

    without = [(len(truth.worths) - 1) ^ (1 << player) for player in range(len(players))]
    losses = [float(truth.worths[-1] - truth.worths[others]) for others in without]
    yield _Entry("leave-one-out", losses, sum(truth.seconds[others] for others in without))

    rows = dict.fromkeys(players, 0)
    for site, count in scenario.rows.items():
        rows[study.valuation.player(site)] += count
    total, all_rows = truth.valuation.total, sum(rows.values())
    yield _Entry("size", [total * count / all_rows for count in rows.values()], 0.0)
    yield _Entry("equal", [total / len(players)] * len(players), 0.0)
    for again in retrained[1:]:
        yield _Entry("another-seed", _values(again.valuation), sum(again.seconds))


def _values(valuation: Valuation) -> list[float]:
    return [site.value for site in valuation.sites]
