"""Keeps test rows, and their patients, out of training. Both sets are read on one machine."""

from dataclasses import replace

import numpy as np

from safe_tui.data.dataset import Dataset
from safe_tui.errors import InputError
from safe_tui.findings import Finding
from safe_tui.text import counted

TEST_ROWS = "test-rows"
_MOST_REPEATED = 0.01  # of the test rows. Beyond that, equal rows are often different patients


class Overlap:
    """Compares with rows of the test set: by their inputs, since a label may be corrected."""

    def __init__(self, rows: Dataset) -> None:
        self._count, self._patients = len(rows.labels), rows.patients
        self._contents = set(rows.contents())
        self._repeated = self._count - len(self._contents)
        if self._repeated > _MOST_REPEATED * self._count:
            self._contents.clear()

    def findings(self) -> list[Finding]:
        if self._contents:
            return []
        cause = (
            f"{self._repeated:,} of the {self._count:,} test rows repeat another, so equal rows "
            "need not be one patient's"
        )
        if self._patients is not None:
            return [Finding.notice("alike-rows", f"{cause}. Only data.patient is compared.")]
        cause += ". The study has no data.patient, so no overlap with the test set can be found."
        return [Finding.notice("alike-rows", cause, "Make sure that no test patient trains.")]

    def removed_from(self, data: Dataset, whose: str) -> Dataset:
        """With a notice, if any row goes. Raises InputError if all do."""
        shared = np.zeros(len(data.labels), bool)
        if self._contents:
            shared[:] = [each in self._contents for each in data.contents()]
        dropped = shared
        if data.patients is not None and self._patients is not None:
            named = self._patients[self._patients >= 0]
            dropped = np.isin(data.patients, np.union1d(named, data.patients[shared]))
        if not dropped.any():
            return data
        if dropped.all():
            raise InputError(
                f"Every row of {whose} is a test row or a test patient's, so none could train.",
                "Check that these are the right files, and that no id stands for two patients.",
            )
        kept = data.take(np.flatnonzero(~dropped))
        what = "in the test set"
        if data.patients is not None:
            what = f"those of {counted(data.patient_count - kept.patient_count, 'test patient')}"
        cause = f"{dropped.sum():,} of {dropped.size:,} rows are {what}, and never train."
        return replace(kept, findings=(*data.findings, Finding.notice(TEST_ROWS, cause)))
