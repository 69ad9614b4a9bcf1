"""Looks among the columns that a study does not read for one that says whose each row is."""

import zlib
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from safe_tui.cells.columns import Block, Cells
from safe_tui.cells.spellings import MISSING, is_patient_id, is_person_fact, names_patients
from safe_tui.data.patients import Repeats
from safe_tui.data.tables.patients import find_patients
from safe_tui.study.schema import MAX_CATEGORIES

_SAMPLE_ROWS, _SAMPLE_CELLS = 5_000, 200_000
_FEWEST_IDS = 10


class SpareColumns:
    """The first rows show how each column behaves. One that is named as an id is read whole."""

    def __init__(self, header: Sequence[str], used: Collection[int], label_at: int) -> None:
        spare = [at for at, name in enumerate(header) if name and at not in used]
        facts = [at for at in used if at != label_at and is_person_fact(header[at])]
        self._places = [label_at, *facts, *spare] if spare else []
        self._header, self._kept = header, range(1 + len(facts))
        self._room = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(self._places)) if spare else 0
        self._sample: list[list[str]] = [[] for _ in self._places]
        named = [at for at, name in enumerate(header) if names_patients(name, MAX_CATEGORIES)]
        self._named = min(named, key=lambda at: not is_patient_id(header[at]), default=None)
        self._hashes: list[NDArray[np.int64]] = []

    def add(self, block: Block) -> None:
        if self._named is not None:
            self._hashes.append(_hashes(block.columns[self._named]))
        if self._room > 0:
            first = np.arange(block.lines.size) < self._room
            for cells, at in zip(self._sample, self._places, strict=True):
                cells += block.columns[at].keep(first).texts()
            self._room -= block.lines.size

    def owners(self) -> NDArray[np.int64] | None:
        """A hash of each row's identifier, where the file has one."""
        return np.concatenate(self._hashes) if self._hashes else None

    def repeats(self) -> Repeats | None:
        if not self._sample or not self._sample[0]:
            return None
        if (owners := self.owners()) is not None and self._named in self._places[len(self._kept) :]:
            name, blank = self._header[self._named], np.count_nonzero(owners < 0)
            ids = np.unique(owners[owners >= 0]).size
            if is_patient_id(name) and _FEWEST_IDS <= ids < owners.size - blank:
                return Repeats(name, owners.size, ids + int(blank), is_plain=True)
        names = [self._header[at] for at in self._places]
        return find_patients(names, self._sample, 0, self._kept).repeats


def _hashes(cells: Cells) -> NDArray[np.int64]:
    spellings, places = cells.distinct()
    texts = (cell.strip().lower() for cell in spellings)
    hashes = (
        -1 if each in MISSING else zlib.crc32(each.encode(errors="replace")) for each in texts
    )
    return np.fromiter(hashes, np.int64).take(places)
