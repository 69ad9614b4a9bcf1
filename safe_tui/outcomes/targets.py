"""Reads what is true of each row: its class, its number, or its follow-up and event."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from safe_tui.cells.categories import ABSENT, UNKNOWN, Matcher, label_findings, tally
from safe_tui.cells.columns import Cells, Lines
from safe_tui.findings import Finding, listing, quote
from safe_tui.outcomes.outcome import NoTargetError


class Labels:
    """Reads each row's class."""

    def __init__(
        self,
        path: Path,
        name: str,
        classes: Mapping[str, Sequence[str]],
        *,
        strict: bool,
        noun: str = "row",
    ) -> None:
        self.spellings: Sequence[str] = [label for group in classes.values() for label in group]
        self._path, self._name, self._noun = path, name, noun
        self._matcher = Matcher(classes.values(), strict=strict, is_label=True)
        self._codes: list[NDArray[np.int16]] = []

    def add(self, cells: Cells, lines: Lines) -> NDArray[np.bool_]:
        codes = self._matcher.match(cells, lines)
        if self._path.is_dir():  # a cell may be empty on purpose, but an image is put in a folder
            spellings, places = cells.distinct()
            for place in places[codes == ABSENT].tolist():
                self._matcher.unknown[spellings[place] or "(in no folder)"] += 1
            codes[codes == ABSENT] = UNKNOWN
        self._codes.append(codes)
        return codes >= 0

    def finish(self, findings: list[Finding]) -> NDArray[np.int64]:
        codes, unknown = np.concatenate(self._codes), self._matcher.unknown
        if not (codes >= 0).any():
            found = f"the column {quote(self._name)} "
            found += f"holds {tally(unknown)}" if unknown else "is empty"
            remedy = "Write the labels"
            if self._noun == "image":  # which may be in a folder or an archive, with no column
                found = f"it has {tally(unknown) or 'none'}"
                remedy = "Name the folders or write the labels"
            raise NoTargetError(
                f"No {self._noun} of {self._path.name} has a label of the study: {found}.",
                f"{remedy} as the study does: {listing(map(quote, self.spellings))}.",
            )
        lines = filter(None, [self._matcher.first_unknown_line])
        findings += label_findings(codes, unknown, self._noun, *lines)
        return codes[codes >= 0].astype(np.int64)
