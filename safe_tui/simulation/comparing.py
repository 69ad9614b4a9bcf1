"""Ways of valuing, and how near each comes to retraining."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from safe_tui.records import Record
from safe_tui.simulation.retraining import Retrained
from safe_tui.simulation.running import SimulatedStudy
from safe_tui.simulation.scenario import Scenario
from safe_tui.valuation import Valuation, limits, value

_NOTHING = 1e-12


class Fidelity(Record):
    """Each figure is None where it is undefined, as a correlation with an equal split is."""

    shares: tuple[float, ...] | None
    """Each value over their sum, with no baseline taken off."""
    worst_share_error: float | None
    """In percentage points."""
    pearson: float | None
    spearman: float | None
    cosine: float | None

    @classmethod
    def of(cls, values: Sequence[float], truth: Sequence[float]) -> Self:
        ours, true = np.array(values, np.float64), np.array(truth, np.float64)
        shares, due = shares_of_total(values), shares_of_total(truth)
        return cls(
            shares=shares,
            worst_share_error=100 * abs(np.subtract(shares, due)).max() if shares and due else None,
            pearson=_correlation(stats.pearsonr, ours, true),
            spearman=_correlation(stats.spearmanr, ours, true),
            cosine=_cosine(ours, true),
        )


def shares_of_total(values: Sequence[float]) -> tuple[float, ...] | None:
    total = sum(values)
    return tuple(value / total for value in values) if total > _NOTHING else None


def _correlation(
    measure: Callable[..., Any], one: NDArray[np.float64], other: NDArray[np.float64]
) -> float | None:
    is_defined = min(np.ptp(one), np.ptp(other)) > _NOTHING
    return float(measure(one, other).statistic) if is_defined else None


def _cosine(one: NDArray[np.float64], other: NDArray[np.float64]) -> float | None:
    lengths = np.linalg.norm(one), np.linalg.norm(other)
    if min(lengths) < _NOTHING:
        return None
    return float(np.clip(one @ other / lengths[0] / lengths[1], -1, 1))


class _Entry(NamedTuple):
    method: str
    values: Sequence[float]
    seconds: float
    """The CPU time that it takes once the study's own model is trained."""


def compare(
    scenario: Scenario,
    outcome: SimulatedStudy,
    paper: SimulatedStudy,
    retrained: Sequence[Retrained],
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
    scenario: Scenario,
    outcome: SimulatedStudy,
    paper: SimulatedStudy,
    retrained: Sequence[Retrained],
) -> Iterator[_Entry]:
    study, players, truth = scenario.study, scenario.players, retrained[0]
    for method, each in ("safe", outcome), ("safe-paper", paper):
        if method == "safe" or paper is not outcome:
            assert each.assessment
            seconds = each.head_seconds + each.value_seconds
            yield _Entry(method, _values(each.assessment.valuation), seconds)

    games = [paper.lineup.play(test) for test in scenario.tests]
    sample = partial(
        value,
        metric=study.valuation.metric,
        engine="tmc",
        partners=study.partners,
        samples=max(limits.MIN_SAMPLES, len(truth.worths)),
        seed=study.training.seed,
        workers=1,
    )
    started = time.process_time()
    sampled = np.average(
        [_values(sample(game)) for game in games], 0, np.array(scenario.test_weights, float)
    )
    yield _Entry("tmc", sampled.tolist(), paper.head_seconds + time.process_time() - started)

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
