"""Matches cells to a study's categories or classes."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from safe_tui.cells.columns import Cells, Lines
from safe_tui.cells.spellings import ALSO_WORDS, EXPORT_CODES, MISSING, MISSING_WORDS
from safe_tui.findings import TOLERATED, Doubt, Finding, listing, quote
from safe_tui.study.schema import code_key, tidy, value_key
from safe_tui.text import counted

ABSENT = -1
UNKNOWN = -2
RARE = "(rare values)"
"""The category that stands for all that the draft withheld."""

_NO, _YES = ("no", "n", "false"), ("yes", "y", "true")
_TRUTHS = dict.fromkeys((*_NO, "0"), 0) | dict.fromkeys((*_YES, "1"), 1)
_MOST_NAMED = 100  # a column of free text must not be kept whole in the name of a finding


def other_answer(key: str) -> str:
    """`yes` for `no`, `true` for `false`, and so on."""
    return (dict(zip(_NO, _YES, strict=True)) | dict(zip(_YES, _NO, strict=True)))[key]


def truth_of(key: str) -> int | None:
    """0 for a way to write no, and 1 for a way to write yes."""
    return _TRUTHS.get(key)


class Matcher:
    """Gives each cell the index of the group that lists it, or ABSENT, or UNKNOWN."""

    def __init__(
        self,
        groups: Iterable[Iterable[str]],
        missing: Iterable[str] = (),
        *,
        strict: bool = False,
        is_label: bool = False,
    ) -> None:
        """`strict` is for a test set, whose digest must come out the same in every release."""
        values = [(value, code) for code, group in enumerate(groups) for value in group]
        listed = {value_key(value): code for value, code in values}
        usual = MISSING - ALSO_WORDS if is_label else MISSING_WORDS if strict else MISSING
        absent = [*usual, *map(value_key, missing)]
        # Later entries win: `NA` is a category where the study lists it.
        self._codes = (
            _synonyms(listed, with_digits=not strict)
            | dict.fromkeys(absent, ABSENT)
            | listed
            | {code_key(value): code for value, code in values}
        )
        self.unknown: Counter[str] = Counter()
        self.first_unknown_line = 0
        self.export_codes: Counter[str] = Counter()

    def match(self, cells: Cells, lines: Lines) -> NDArray[np.int16]:
        spellings, places = cells.distinct()
        codes = np.array(list(map(self.code_of, spellings)), np.int16)
        counts = np.bincount(places)
        for at in np.flatnonzero(codes == ABSENT):
            if value_key(spellings[at]) in EXPORT_CODES:
                self.export_codes[tidy(spellings[at])] += int(counts[at])
        if (unknown := np.flatnonzero(codes == UNKNOWN)).size:
            line = int(lines[int((places == unknown[0]).argmax())])
            self.first_unknown_line = self.first_unknown_line or line
            for at in unknown:
                name = tidy(spellings[at])
                if len(self.unknown) < _MOST_NAMED or name in self.unknown:
                    self.unknown[name] += int(counts[at])
        return codes.take(places)

    def code_of(self, cell: str) -> int:
        # `0389` is not `389` where the study lists both. A spreadsheet may have cut the zero.
        code = self._codes.get(code_key(cell))
        return self._codes.get(value_key(cell), UNKNOWN) if code is None else code


def tally(cells: Counter[str]) -> str:
    found = (f"{quote(value)} ({count:,})" for value, count in cells.most_common(5))
    return listing(found) + (" and others" if len(cells) > 5 else "")


def label_findings(
    codes: NDArray[np.int16], unknown: Counter[str], noun: str, *lines: int
) -> list[Finding]:
    """Of the rows that are left out. `unknown` counts the labels that are in no class."""
    found = []
    if absent := int((codes == ABSENT).sum()):
        found.append(Finding.notice("no-label", f"{counted(absent, noun)} left out with no label."))
    if strange := int((codes == UNKNOWN).sum()):
        found.append(
            Finding.doubt(
                Doubt.UNKNOWN_LABELS,
                f"{strange:,} of {counted(codes.size, noun)} left out with a label that is in no "
                f"class: {tally(unknown)}.",
                "Write the labels as the study does, or have it list them in data.classes.",
                *lines,
                only_if=strange > TOLERATED * (codes.size - absent),
            )
        )
    return found


def _synonyms(listed: dict[str, int], *, with_digits: bool) -> dict[str, int]:
    """Where the study lists one way to write no and one to write yes, the others mean the same."""
    # Beside other numbers, 0 and 1 are codes.
    is_binary = with_digits and all(key in _TRUTHS or not key[0].isdigit() for key in listed)
    sides = [(*words, *[digit] * is_binary) for words, digit in ((_NO, "0"), (_YES, "1"))]
    no, yes = ({listed[word] for word in words if word in listed} for words in sides)
    if len(no) != 1 or len(yes) != 1:
        return {}
    return dict.fromkeys(sides[0], no.pop()) | dict.fromkeys(sides[1], yes.pop())
