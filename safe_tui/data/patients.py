"""Reads whose each row is, for tables and images alike. No finding here quotes an id."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from safe_tui.cells.columns import Cells, Lines, TextCells
from safe_tui.cells.identifiers import id_key, is_rounded
from safe_tui.errors import InputError
from safe_tui.findings import TOLERATED, Doubt, Finding, quote
from safe_tui.text import counted, printable

Codes = NDArray[np.int64]
_BLANK = -1


def _code(cell: str) -> int:
    if not (key := id_key(cell)):
        return _BLANK
    return int.from_bytes(hashlib.blake2b(key.encode(errors="replace")).digest()[:8]) >> 1


def id_codes(cells: Cells) -> Codes:
    """A hash of each id, which is the same in every file. A row with no id has a negative one."""
    spellings, places = cells.distinct()
    return np.fromiter(map(_code, spellings), np.int64).take(places)


def patients_by(cells: Sequence[str]) -> Codes:
    """The same, where each row with no id is a patient of its own."""
    return _apart(id_codes(TextCells(cells)))


def _apart(codes: Codes) -> Codes:
    return np.where(codes < 0, -1 - np.arange(codes.size), codes)


class PatientColumn:
    """Gathers the column that `data.patient` names."""

    def __init__(self, path: Path, name: str, noun: str = "row") -> None:
        self._path, self._name, self._noun = path, name, noun
        self._codes: list[Codes] = []
        self._spellings: set[str] = set()

    def add(self, cells: Cells, lines: Lines) -> None:
        spellings, places = cells.distinct()
        if rounded := [at for at, cell in enumerate(spellings) if is_rounded(cell)]:
            line = lines[int((places == rounded[0]).argmax())]
            raise InputError(
                f"{self._path.name}, line {line}: a spreadsheet has rounded the id in "
                f"{quote(self._name)}, so patients cannot be told apart.",
                "Export that column again, as text.",
            )
        codes = np.fromiter(map(_code, spellings), np.int64)
        self._spellings.update(spellings[at].strip() for at in np.flatnonzero(codes >= 0))
        self._codes.append(codes.take(places))

    def finish(self, lines: Lines, findings: list[Finding]) -> Codes:
        """`lines` are those of all the rows, and 0 outside a table. There may have been no cell."""
        codes = np.concatenate(self._codes) if self._codes else np.full(len(lines), _BLANK)
        if (blank := np.flatnonzero(codes < 0)).size:
            findings.append(self._doubt_blanks(blank.size, len(lines), lines[blank[0]]))
        if (merged := len(self._spellings) - np.unique(codes[codes >= 0]).size) > 0:
            cause = (
                f"{self._name} has {counted(merged, 'id')} that another matches but for case, "
                "punctuation or leading zeros. Such ids are read as one patient's."
            )
            findings.append(Finding.notice("id-spellings", cause))
        return _apart(codes)

    def _doubt_blanks(self, blank: int, rows: int, line: int) -> Finding:
        name, noun = quote(self._name), self._noun
        if self._codes:
            cause = f"{blank:,} of {counted(rows, noun)} have no id in {name}"
            remedy = f"Give each {noun} its patient's id."
        else:
            cause = f"The study tells patients by {name}, which {self._path.name} lacks"
            remedy = "Add that column" + ", in a table of paths" * (noun == "image") + "."
        return Finding.doubt(
            Doubt.NO_PATIENT_ID,
            f"{cause}, so each such {noun} would count as a patient.",
            remedy,
            *[line] * bool(line and self._codes),
        )


@dataclass(frozen=True)
class Repeats:
    """A sign that some patients have several rows."""

    by: str
    rows: int
    patients: int
    is_plain: bool
    """Whether `by` is surely the patient's id, and so can be drafted as `data.patient`."""

    def drafted(self, noun: str = "row") -> Finding:
        return Finding.notice(
            Doubt.REPEATED_PATIENTS.value,
            f"{self._counts(noun)}, so it is data.patient. Every site needs it, and its ids "
            "never leave.",
            "If it is no patient's id, set data.patient to the right column, or to false.",
        )

    def doubt(self, noun: str = "row") -> Finding:
        setting = "a column of the patients' ids"
        setting = quote(self.by) if self.is_plain else setting
        found = Finding.doubt(
            Doubt.REPEATED_PATIENTS,
            f"{self._counts(noun)}, but the study names no patient, so each {noun} counts as one.",
            f"Keep one {noun} of each patient, or have the study drafted with data.patient set "
            f"to {setting}.",
            only_if=self.is_plain or self.rows - self.patients > TOLERATED * self.rows,
        )
        return replace(found, is_certain=self.is_plain)

    def _counts(self, noun: str) -> str:
        return (
            f"By {printable(self.by)}, {counted(self.rows, noun)} belong to "
            f"{counted(self.patients, 'patient')}"
        )
