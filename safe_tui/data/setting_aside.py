"""Which of a site's patients never train. All rows of a patient are set aside, or none."""

import hmac
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.dataset import Dataset, patient_counts
from safe_tui.findings import FLOOR
from safe_tui.study.seeds import seed_for
from safe_tui.study.settings import Study
from safe_tui.valuation.metrics import METRICS


def set_aside(
    study: Study, site: str, data: Dataset, hold_back: float, draw_key: bytes
) -> tuple[Dataset, Dataset | None]:
    """The rows that train, and the others. `hold_back` counts where the study sets none aside."""
    if data.is_test is not None:
        aside = data.is_test
    elif study.is_judged:
        aside = _first(data, _secret_order(data, draw_key), study.data.test_share)
    else:
        random = np.random.default_rng(seed_for(study, "hold back", site, 0))
        aside = _first(data, random.permutation(data.patient_count), hold_back)
    if not aside.any():
        return data, None
    return data.take(np.flatnonzero(~aside)), data.take(np.flatnonzero(aside))


def can_judge(study: Study, test: Dataset) -> bool:
    if not METRICS[study.valuation.metric].compares_pairs:
        return test.patient_count >= FLOOR
    counts = list(patient_counts(study.data, test).values())
    if not study.data.time:
        return min(counts) >= FLOOR
    # Events make pairs with each other, unless all are at one time and nobody outlasts them.
    times, events = test.labels.T
    first = times[events == 1].min(initial=np.inf)
    return counts[1] >= FLOOR and bool(((times > first) | ((times == first) & (events == 0))).any())


def _first(data: Dataset, order: NDArray[np.int64], part: float) -> NDArray[np.bool_]:
    count = min(round(part * len(order)), len(order) - 1)
    return np.isin(data.patient_of_row, order[:count])


def _secret_order(data: Dataset, key: bytes) -> NDArray[np.int64]:
    """A patient's lot follows from their id, or else their inputs, and not from their line.

    So a file that is sorted, corrected or added to keeps nearly all its test patients.
    """
    first = data.one_row_each()
    names = data.take(first).contents()
    if data.patients is not None:
        ids = data.patients[first].tolist()
        names = [b"%d" % id_ if id_ >= 0 else name for id_, name in zip(ids, names, strict=True)]
    seen, lots = Counter[bytes](), []
    for name in names:
        seen[name] += 1  # patients with equal inputs draw apart
        lots.append(hmac.digest(key, b"%d %s" % (seen[name], name), "sha256"))
    return np.argsort(np.array(lots), kind="stable")
