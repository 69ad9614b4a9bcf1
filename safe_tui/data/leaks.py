"""The columns of a draft that give the outcome away, as one that is recorded after it does."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.dataset import Dataset
from safe_tui.data.follow_up import follow_up_doubts
from safe_tui.data.tables.far_values import Values, is_measured
from safe_tui.findings import Doubt, Finding
from safe_tui.outcomes import outcome_of
from safe_tui.study.schema import TableSchema

_LEVELS = 16
_FEWEST_ROWS, _MOST_ROWS = 20, 20_000


def leaks(schema: TableSchema, test_set: Dataset) -> Iterator[Finding]:
    # A patient's further rows would agree with the first, whatever the column.
    rows = test_set.one_row_each()[:: 1 + test_set.patient_count // _MOST_ROWS]
    inputs, targets, at = test_set.inputs[rows], test_set.labels[rows], 0
    strata, numbers = outcome_of(schema).strata(targets), {}
    amounts = targets[:, 0] if schema.time else None if schema.classes else targets
    for feature in schema.features:
        own, name = inputs[:, at : (at := at + feature.width)], feature.name
        if feature.kind == "category":
            levels, is_coded = np.where(own.any(axis=1), 1 + own.argmax(axis=1), 0), True
        else:
            values = np.where(own[:, 1], np.nan, own[:, 0].astype(np.float64))
            levels, is_coded = _levels_of(values), not is_measured(values[own[:, 1] == 0])
            numbers[name] = feature.centre + feature.scale * values
        found = _leak(name, levels, strata, is_coded=is_coded) if schema.classes else None
        if amounts is not None and not (found and found.is_doubt):
            what = "the follow-up time" if schema.time else "the label"
            found = _amount_leak(name, levels, numbers.get(name), amounts, what) or found
        if found:
            yield found
    yield from follow_up_doubts(schema, numbers, targets)


def _amount_leak(
    name: str, levels: NDArray[np.integer], values: Values | None, amounts: Values, what: str
) -> Finding | None:
    """By ranks, so that the same amount in another unit or on another scale is found."""
    if amounts.size < _FEWEST_ROWS or amounts.min() == amounts.max():
        return None
    # Guess each row's rank from the other rows of its level.
    ranks = _ranks(amounts)
    others = np.bincount(levels)[levels] - 1
    guesses = (np.bincount(levels, ranks)[levels] - ranks) / np.maximum(others, 1)
    explained = 1 - float(np.square(ranks - guesses).sum() / np.square(ranks).sum())
    if values is not None and (known := ~np.isnan(values)).sum() >= _FEWEST_ROWS:
        one, other = _ranks(values[known]), _ranks(amounts[known])
        if spread := float((one @ one) * (other @ other)):
            explained = max(explained, float(one @ other) ** 2 / spread)
    if explained < 0.9:
        return None
    # The same measurement at baseline reaches 90%.
    return _finding(name, f"it explains {explained:.0%} of the order", explained >= 0.97, what)


def _ranks(values: Values) -> Values:
    """Less their mean. Equal values share one."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2 - values.size / 2)[places])


def _levels_of(values: NDArray[np.float64]) -> NDArray[np.int64]:
    """Numbers as a few ordered levels. Level 0 is missing, which can give a label away too."""
    known = values[~np.isnan(values)]
    edges = np.unique(known)
    if edges.size > _LEVELS:
        edges = np.unique(np.quantile(known, np.arange(_LEVELS) / _LEVELS, method="lower"))
    return np.where(np.isnan(values), 0, np.searchsorted(edges, values, side="right"))


def _leak(
    name: str, levels: NDArray[np.integer], labels: NDArray[np.int64], *, is_coded: bool
) -> Finding | None:
    """That a column predicts the label almost alone. Weaker evidence is a notice."""
    if labels.size < _FEWEST_ROWS:
        return None
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    table = np.zeros((int(levels.max()) + 1, sizes.size))
    np.add.at(table, (levels, labels), 1)

    # Guess each row's class from the other rows of its level, with classes weighted equally.
    shares = table / sizes
    recalls = [
        table[(table[:, k] - 1) / size > np.delete(shares, k, axis=1).max(axis=1), k].sum() / size
        for k, size in enumerate(sizes)
        if sizes.size > 1 and size > 1
    ]
    if recalls and (accuracy := float(np.mean(recalls))) >= 0.9:
        # A good test, such as a tumour's size, is a measurement that reaches 90%.
        sure = 1 if labels.size < 30 else 0.9 if is_coded else 0.96
        evidence = f"its balanced accuracy is {accuracy:.0%}"
        return _finding(name, evidence, is_sure=accuracy >= sure)

    # A death settles the outcome of those who died, and says little of the others. The tail of
    # a measurement can be as pure without being a leak, so only codes are judged in this way.
    rows, commonest = table.sum(axis=1), table.max(axis=1)
    by_chance = commonest * np.log10(sizes[table.argmax(axis=1)] / labels.size)
    for is_sure, chance in (True, -9), (False, -6):
        settled = (commonest >= 0.995 * rows) & (by_chance < chance)
        if is_coded and (share := rows[settled].sum() / labels.size) >= 0.05:
            return _finding(name, f"it settles the class of {share:.0%} of the rows", is_sure)
    return None


def _finding(name: str, evidence: str, is_sure: bool, what: str = "the label") -> Finding:
    return Finding.doubt(
        Doubt.OUTCOME_LEAK,
        f"{name} predicts {what} almost alone ({evidence}).",
        "If it is recorded after the outcome, add it to data.ignore.",
        only_if=is_sure,
    )
