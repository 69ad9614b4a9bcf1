"""Matches cells to a study's categories or classes."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.tables.cells import Cells, Lines
from safe_tui.data.tables.missing import MISSING
from safe_tui.data.tables.wording import listing, quote
from safe_tui.study.schema import tidy, value_key

ABSENT = -1
UNKNOWN = -2

_YES, _NO = ("yes", "y", "true"), ("no", "n", "false")
_MOST_NAMED = 100  # a column of free text must not be kept whole in the name of a notice


class Matcher:
    """Gives each cell the index of the group that lists it, or ABSENT, or UNKNOWN."""

    def __init__(self, groups: Iterable[Iterable[str]], missing: Iterable[str] = ()) -> None:
        listed = {value_key(value): code for code, group in enumerate(groups) for value in group}
        # Later entries win: `NA` is a category where the study lists it.
        self._codes = (
            _synonyms(listed) | dict.fromkeys([*MISSING, *map(value_key, missing)], ABSENT) | listed
        )
        self.unknown: Counter[str] = Counter()
        self.first_unknown_line: int | None = None

    def match(self, cells: Cells, lines: Lines) -> NDArray[np.int16]:
        spellings, places = cells.distinct()
        codes = np.array(
            [self._codes.get(value_key(cell), UNKNOWN) for cell in spellings], np.int16
        )
        if (unknown := np.flatnonzero(codes == UNKNOWN)).size:
            line = int(lines[int((places == unknown[0]).argmax())])
            self.first_unknown_line = self.first_unknown_line or line
            counts = np.bincount(places)
            for at in unknown:
                name = tidy(spellings[at])
                if len(self.unknown) < _MOST_NAMED or name in self.unknown:
                    self.unknown[name] += int(counts[at])
        return codes.take(places)

    def describe_unknown(self) -> str:
        found = (f"{quote(value)} ({count:,})" for value, count in self.unknown.most_common(5))
        more = " and others" if len(self.unknown) > 5 else ""
        return f"{listing(found)}{more}, first on line {self.first_unknown_line}"


def _synonyms(listed: dict[str, int]) -> dict[str, int]:
    """Where the study lists one word for yes and one for no, the others mean the same."""
    yes, no = ([listed[word] for word in words if word in listed] for words in (_YES, _NO))
    if len(yes) != 1 or len(no) != 1:
        return {}
    return dict.fromkeys(_YES, yes[0]) | dict.fromkeys(_NO, no[0])
