"""The warnings that a result carries."""

from collections.abc import Iterator, Sequence

import numpy as np

from safe_tui.valuation.evidence import MIN_PATIENTS
from safe_tui.valuation.game import Players
from safe_tui.valuation.results import WHY_EQUAL, Valuation

PER_SITE_ONLY = "Flags, and the values by class and by subgroup, rest on the values per site."
WEIGHTED = "The votes are weighted. Where weights are row counts, the sites reported them."


def cautions(
    players: Players, valuation: Valuation, classes: Sequence[str], *, gained: bool, decides: bool
) -> Iterator[str]:
    counts = players.patients_by(players.labels, players.n_classes)
    unit = "rows" if players.patient_of_row is None else "patients"
    if valuation.sampling is not None:
        yield f"The values are sampled from about {valuation.sampling.samples:,} coalitions."
    if rare := [name for name, count in zip(classes, counts, strict=True) if count < MIN_PATIENTS]:
        listed = ", ".join(rare[:10]) + (" and more" if len(rare) > 10 else "")
        yield f"Too few test {unit} to trust (under {MIN_PATIENTS}) in these classes: {listed}."
    if np.count_nonzero(counts) == 1:
        yield "The test set holds one class only, so it cannot judge a classifier."
    elif decides and np.ptp(players.predictions()) == 0:
        yield "The ensemble predicts one class only. Consider the metric balanced-accuracy."
    if not gained:
        yield WHY_EQUAL["no-gain"]
    if players.weighted:
        yield WEIGHTED
