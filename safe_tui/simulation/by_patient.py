"""Keeps each patient's rows together while a table is dealt out."""

from collections import Counter
from collections.abc import Sequence

from safe_tui.data.patients import patients_by
from safe_tui.findings import FLOOR
from safe_tui.study.schema import name_key, value_key

Rows = list[list[str]]
Patients = dict[int, Rows]
"""By a code for each id, in the order of the patients' first rows. With no id, it is negative."""


def place_of(header: Sequence[str], name: str | None) -> int | None:
    keys = list(map(name_key, header))
    return keys.index(name_key(name)) if name and name_key(name) in keys else None


def by_patient(header: Sequence[str], rows: Rows, patient: str | None) -> Patients:
    """Without the column `patient`, each row is a patient."""
    if (at := place_of(header, patient)) is None:
        return {-1 - number: [row] for number, row in enumerate(rows)}
    patients: Patients = {}
    for code, row in zip(patients_by([row[at] for row in rows]).tolist(), rows, strict=True):
        patients.setdefault(code, []).append(row)
    return patients


def enough_for_classes(held: Sequence[Rows], others: Sequence[Rows], label_at: int) -> list[int]:
    """Which of the `others` a test set needs too, so that its draft can name each class.

    A class with too few patients to spare them stays as it is.
    """

    def labels(rows: Rows) -> set[str]:
        return set(map(value_key, {row[label_at] for row in rows})) - {""}

    tested = Counter(label for rows in held for label in labels(rows))
    own = list(map(labels, others))
    everyone = tested + Counter(label for each in own for label in each)
    needed = []
    for at, each in enumerate(own):
        if any(tested[label] < FLOOR and everyone[label] >= 2 * FLOOR for label in each):
            tested.update(each)
            needed.append(at)
    return needed
