"""Tells from a column of the test set what kind it is."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from enum import Enum

from safe_tui.cells.categories import truth_of
from safe_tui.cells.numbers import parse_number, split_limit
from safe_tui.cells.spellings import ALSO_WORDS, DATE, MISSING, are_months, names_codes
from safe_tui.findings import FLOOR
from safe_tui.study.schema import (
    MAX_CATEGORIES,
    MAX_NAME_LENGTH,
    code_key,
    name_key,
    tidy,
    value_key,
)

_CODE = re.compile(r"\d+[a-z]")  # as in 11A
_LETTERED_CODE = re.compile(r"[a-z]\d[\d.]+")  # as in V5861 and E11.9
_MOST_VISITS = 30  # of a patient on average, unless other columns show that they are one's
_TITRE = re.compile(r"[<>]?1:\d+")
_UNIT = r"(%|[^\d\s]{2}\S{0,8})"
_WITH_UNIT = re.compile(rf"-?[\d.,]+( ?%| {_UNIT}|[a-z]{{2,4}})")
_DECORATED = re.compile(rf"[<>\u2264\u2265~(=]* ?-?[\d.,]+ ?([-)]|{_UNIT})?")


class ColumnKind(Enum):
    """The values are the words of the notice that a column is left out."""

    NUMBER = "numbers"
    CATEGORY = "categories"
    EMPTY = f"empty, or filled for fewer than {FLOOR} patients"
    DATE = "dates or times"
    WITH_UNITS = "numbers with a unit in the cell (move it to the column's name)"
    IDENTIFIER = "identifiers"
    FREE_TEXT = f"free text, or values that fewer than {FLOOR} patients share"


class ColumnProfile:
    """The distinct values of a column, by their keys."""

    def __init__(
        self,
        name: str,
        cells: Iterable[str],
        codes: Sequence[str] = (),
        owners: Sequence[int] | None = None,
    ) -> None:
        """`codes` are the study's own spellings of a missing value in this column.

        `owners` gives each cell's patient, where a patient can have several rows.
        """
        self.name = name
        coded = set(map(value_key, codes))
        self.counts: Counter[str] = Counter()
        self.spelling: dict[str, str] = {}
        keys = {}
        for cell, count in Counter(cells).most_common():
            if value_key(cell) not in coded:
                keys[cell] = key = code_key(cell)
                self.counts[key] += count
                self.spelling.setdefault(key, cell)
        self.numbers = {
            key: number.value
            for key, cell in self.spelling.items()
            if (number := parse_number(cell))
        }
        # Among words, "none" is an answer, and beside a plus a minus is one.
        answers = {"none", "nil"} if self.counts.keys() - MISSING - self.numbers.keys() else set()
        answers |= {"-", "--"} if "+" in self.counts else set()
        if answers:
            answers |= {key for key in ALSO_WORDS if self.counts[key] >= FLOOR}
        self.missing = {
            key: self.counts.pop(key) for key in sorted(MISSING - answers) if key in self.counts
        }
        self.words = [key for key in self.counts if key not in self.numbers]
        self.patients = self.counts
        if owners is not None:
            seen = {(keys.get(cell, ""), owner) for cell, owner in zip(cells, owners, strict=True)}
            self.patients = Counter(key for key, _ in seen if key in self.counts)

    def shown(self, key: str) -> str:
        return key if key in self.numbers else tidy(self.spelling[key])

    def in_order(self, keys: Iterable[str]) -> list[str]:
        """Numbers by size, then words by the alphabet."""
        return sorted(keys, key=lambda key: (self.numbers.get(key, math.inf), key))

    @property
    def fractions(self) -> bool:
        return any(number % 1 for number in self.numbers.values())

    @property
    def is_flag(self) -> bool:
        """Whether it holds only 0 and 1, some of them perhaps as words."""
        return bool(self.numbers) and None not in map(truth_of, self.counts)

    def common(self) -> list[str]:
        """The values that a study may name."""
        return self.in_order(
            key
            for key, count in self.patients.items()
            if count >= FLOOR
            and len(self.shown(key)) <= MAX_NAME_LENGTH
            and self.shown(key).isprintable()
        )

    def kind(self, *, sampled_share: float, asked_for: bool, categorical: bool) -> ColumnKind:
        """Numbers that were `asked_for` by name are never taken for dates or serial numbers."""
        total, common = self.counts.total(), self.common()
        if self.patients.total() < FLOOR:
            return ColumnKind.EMPTY
        if categorical:
            return ColumnKind.CATEGORY if 0 < len(common) < MAX_CATEGORIES else ColumnKind.FREE_TEXT
        is_unique = total >= 20 and len(self.counts) >= 0.95 * total
        is_number = self.is_number() and not self.is_code()
        if is_number and asked_for:
            return ColumnKind.NUMBER
        if self.is_date():
            return ColumnKind.DATE
        if is_number:
            is_serial = is_unique and self._is_serial(total / sampled_share)
            return ColumnKind.IDENTIFIER if is_serial else ColumnKind.NUMBER
        if len(self.counts) > 10 and self._rows(_WITH_UNIT.fullmatch) >= 0.9 * total:
            return ColumnKind.WITH_UNITS
        is_wordy = self._rows(lambda key: " " in key) > total / 4
        covered = sum(self.counts[key] for key in common) / total
        # Real categories have some that are common. Patients each have a few rows.
        is_flat = len(self.counts) >= 20 and max(self.counts.values()) <= total / 10
        if is_flat and total <= _MOST_VISITS * len(self.counts) and not self.is_code():
            return ColumnKind.FREE_TEXT if is_wordy else ColumnKind.IDENTIFIER
        if is_unique and not is_wordy:
            return ColumnKind.IDENTIFIER
        too_rare = covered < (0.8 if is_wordy and len(self.counts) > 20 else 0.5)
        return (
            ColumnKind.FREE_TEXT
            if too_rare or len(common) >= MAX_CATEGORIES
            else ColumnKind.CATEGORY
        )

    def is_long_serial(self) -> bool:
        """Whether the numbers are whole, and all have one length of five digits or more."""
        lengths = set(map(len, self.numbers))  # 00417 too
        return not self.fractions and len(lengths) == 1 and min(lengths) >= 5

    def counts_up(self) -> bool:
        numbers = self.numbers.values()
        return not self.fractions and max(numbers) - min(numbers) < 1.1 * len(numbers)

    def _rows(self, test: Callable[[str], object]) -> int:
        return sum(count for key, count in self.counts.items() if test(key))

    def is_number(self) -> bool:
        """Among many different numbers, a few words and cells such as `5 mg` are bad cells."""
        if not self.words or self.is_flag:
            return True
        if all(parse_number(split_limit(self.spelling[word])[1]) for word in self.words):
            return len(self.numbers) > len(self.words)  # or else `<65` and `>=65` are bands
        if len(self.numbers) <= 10 or any(map(_CODE.fullmatch, self.common())):
            return False
        return 4 * sum(not _DECORATED.fullmatch(word) for word in self.words) <= len(self.numbers)

    def is_code(self) -> bool:
        """Whether the values are codes, whose size means nothing: diagnoses, concepts, places."""
        if len(self.counts) <= 2 and all(0 <= number <= 2 for number in self.numbers.values()):
            return False
        if names_codes(self.name):
            return True
        if not self.is_number():
            return False
        if self._rows(_LETTERED_CODE.fullmatch) > 1:
            return True
        # Zeros that bring whole numbers to one short width, as in 07 among 12, only pad.
        padded = [key for key in self.numbers if key != value_key(key)]
        widths = {len(key.partition(".")[0]) for key in self.numbers}
        if padded and max(map(len, padded)) > 2:
            is_chaptered = self.fractions and 2 * len(padded) < len(self.numbers)  # 038.9, 401.9
            if len(widths) > 1 or max(widths) > 3 or is_chaptered:
                return True
        # Long numbers that recur exactly, and are neither round nor neighbours as years are.
        long = [number for number in self.numbers.values() if number >= 1000]
        return (
            not self.fractions
            and self.counts.total() >= 5 * len(self.counts)
            and 2 * sum(number % 5 != 0 for number in long) >= len(self.counts)
            and max(long) - min(long) > 10 * len(long)
        )

    def is_date(self) -> bool:
        if all(map(_TITRE.fullmatch, self.counts)):
            return False
        if self._rows(DATE.fullmatch) >= 0.9 * self.counts.total():
            return True
        if {"date", "dob"} & set(name_key(self.name).split()) and len(self.numbers) > 2:
            return all(10_000 < day < 80_000 for day in self.numbers.values())  # Excel's days
        return are_months(self.counts)

    def _is_serial(self, count: float) -> bool:
        """Serial numbers spread evenly over their span, and measurements gather in its middle."""
        if self.is_long_serial():
            return True
        numbers = list(self.numbers.values())
        span = max(numbers) - min(numbers)
        return not self.fractions and span <= 10 * count and statistics.pstdev(numbers) > span / 4
