"""Tells from a column of the test set what kind it is, and drafts its feature.

A feature goes to every site, so it shows no single patient: figures are rounded, extremes are
never given, and a rare category is not named.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from enum import Enum

from safe_tui.data.tables.missing import MISSING
from safe_tui.data.tables.numbers import parse_number
from safe_tui.data.tables.wording import quote
from safe_tui.study.schema import (
    MAX_CATEGORIES,
    MAX_MAGNITUDE,
    MAX_NAME_LENGTH,
    CategoryFeature,
    name_key,
    tidy,
    value_key,
)
from safe_tui.text import counted

FEWEST_ROWS = 3  # that stand behind anything the schema says

_WORD = r"[^\W\d_]{3,10}\.?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d{1,2}:\d\d.*"
_DATE = re.compile(
    rf"(\d{{1,4}}([-/.])\d{{1,2}}\2\d{{1,4}}|(19|20)\d\d[-/]\d\d|\d\d?/(19|20)\d\d"
    rf"|\d\d?(st|nd|rd|th|\.)?[-/ ]?{_WORD}[-/, ]*\d{{2,4}}|{_MONTH}[-/ ](\d\d?\w*,? )?\d{{2,4}}"
    rf"|(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01]))([t ,]+{_TIME})?|{_TIME}"
)
_CODE = re.compile(r"\d+[a-z]")  # as in 11A
_UNIT = r"(%|[^\d\s]{2}\S{0,8})"
_WITH_UNIT = re.compile(rf"-?[\d.,]+( ?%| {_UNIT}|[a-z]{{2,4}})")
_DECORATED = re.compile(rf"[<>\u2264\u2265~(=]* ?-?[\d.,]+ ?([-)]|{_UNIT})?")
_MONTH_AND_YEAR = re.compile(r"([^\W\d_]{3})[-/ ](\d\d|\d{4})")


class Kind(Enum):
    """The values are the words of the notice that a column is left out."""

    NUMBER = "numbers"
    CATEGORY = "categories"
    EMPTY = "empty, or nearly so"
    DATE = "dates or times"
    WITH_UNITS = "numbers with a unit in the cell (move it to the column's name)"
    IDENTIFIER = "identifiers"
    FREE_TEXT = "free text, or too many rare values"


class Profile:
    """The distinct values of a column, by their keys."""

    def __init__(self, name: str, cells: Iterable[str], codes: Sequence[str] = ()) -> None:
        """`codes` are the study's own spellings of a missing value in this column."""
        self.name = name
        self._codes = tuple(codes)
        coded = set(map(value_key, codes))
        self.counts: Counter[str] = Counter()
        self.spelling: dict[str, str] = {}
        for cell, count in Counter(cells).most_common():
            if (key := value_key(cell)) not in coded:
                self.counts[key] += count
                self.spelling.setdefault(key, cell)
        self._numbers = {
            key: number.value
            for key, cell in self.spelling.items()
            if (number := parse_number(cell))
        }
        # Among words, "none" is an answer, and beside a plus a minus is one.
        answers = {"none", "nil"} if self.counts.keys() - MISSING - self._numbers.keys() else set()
        answers |= {"-", "--"} if "+" in self.counts else set()
        self.missing = {
            key: self.counts.pop(key) for key in MISSING - answers if key in self.counts
        }

    def shown(self, key: str) -> str:
        return key if key in self._numbers else tidy(self.spelling[key])

    def in_order(self, keys: Iterable[str]) -> list[str]:
        """Numbers by size, then words by the alphabet."""
        return sorted(keys, key=lambda key: (self._numbers.get(key, math.inf), key))

    def has_fractions(self) -> bool:
        return any(number % 1 for number in self._numbers.values())

    def kind(self, *, sampled_share: float, asked_for: bool, categorical: bool) -> Kind:
        """Numbers that were `asked_for` by name are never taken for dates or identifiers."""
        total = self.counts.total()
        if total < FEWEST_ROWS:
            return Kind.EMPTY
        if categorical:
            return Kind.CATEGORY if 0 < len(self._common()) <= MAX_CATEGORIES else Kind.FREE_TEXT
        is_unique = total >= 20 and len(self.counts) >= 0.95 * total
        is_number = self._is_number()
        if is_number and asked_for:
            return Kind.NUMBER
        if self._is_date():
            return Kind.DATE
        if is_number:
            is_serial = is_unique and self._is_serial(total / sampled_share)
            return Kind.IDENTIFIER if is_serial else Kind.NUMBER
        if len(self.counts) > 10 and self._rows(_WITH_UNIT.fullmatch) >= 0.9 * total:
            return Kind.WITH_UNITS
        is_wordy = self._rows(lambda key: " " in key) > total / 4
        if is_unique:
            return Kind.FREE_TEXT if is_wordy else Kind.IDENTIFIER
        common = self._common()
        covered = sum(self.counts[key] for key in common) / total
        too_rare = covered < (0.8 if is_wordy and len(self.counts) > 20 else 0.5)
        return Kind.FREE_TEXT if too_rare or len(common) > MAX_CATEGORIES else Kind.CATEGORY

    def _rows(self, test: Callable[[str], object]) -> int:
        return sum(count for key, count in self.counts.items() if test(key))

    def _is_number(self) -> bool:
        """Among many different numbers, a few words and cells such as `<0.5` are bad cells."""
        words = self.counts.keys() - self._numbers.keys()
        if not words:
            return True
        if len(self._numbers) <= 10 or any(map(_CODE.fullmatch, self._common())):
            return False
        return 4 * sum(not _DECORATED.fullmatch(word) for word in words) <= len(self._numbers)

    def _is_date(self) -> bool:
        most = 0.9 * self.counts.total()
        if self._rows(_DATE.fullmatch) >= most:
            return True
        if {"date", "dob"} & set(name_key(self.name).split()) and len(self._numbers) > 2:
            return all(10_000 < day < 80_000 for day in self._numbers.values())  # Excel's days
        # Months in any language: up to twelve short words, each before a year.
        matches = {key: match for key in self.counts if (match := _MONTH_AND_YEAR.fullmatch(key))}
        months = {match[1] for match in matches.values()}
        return sum(self.counts[key] for key in matches) >= most and 8 <= len(months) <= 12

    def _is_serial(self, count: float) -> bool:
        if self.has_fractions():
            return False
        numbers = self._numbers.values()
        lengths = {len(str(int(abs(number)))) for number in numbers}
        padded = {len(self.spelling[key].strip()) for key in self._numbers}  # 00417
        return 1 in (len(lengths), len(padded)) or max(numbers) - min(numbers) <= 10 * count

    def _common(self) -> list[str]:
        return [
            key
            for key, count in self.counts.items()
            if count >= FEWEST_ROWS
            and len(self.shown(key)) <= MAX_NAME_LENGTH
            and self.shown(key).isprintable()
        ]

    def category_feature(self, notices: list[str]) -> CategoryFeature:
        common = self.in_order(self._common())
        if rare := len(self.counts) - len(common):
            notices.append(
                f"{self.name}: the study does not name {counted(rare, 'value')} that fewer than "
                f"{FEWEST_ROWS} test rows have. Add any that matters to its categories."
            )
        if "na" in self.missing:
            notices.append(
                f"{self.name}: {quote(self.spelling['na'])} is read as missing. "
                "If it is a category, add it to the column's categories."
            )
        notices += [
            f"{self.name}: {quote(self.spelling[key])} is read as a category. "
            "If it means missing, take it out of the column's categories."
            for key in common
            if key in MISSING
        ]
        word = next((key for key in self.counts if key not in self._numbers), None)
        if word and 2 * self._rows(self._numbers.__contains__) > self.counts.total():
            notices.append(
                f"{self.name} is read as categories, not numbers, "
                f"because it holds {quote(self.spelling[word])}."
            )
        return CategoryFeature(
            name=self.name, categories=tuple(map(self.shown, common)), missing=self._codes or None
        )


def centre_and_scale(values: Sequence[float]) -> dict[str, float]:
    """The mean and the standard deviation, both rounded at the second digit of the latter."""
    mean = math.fsum(values) / len(values)
    spread = math.sqrt(math.fsum((value - mean) ** 2 for value in values) / len(values))
    if min(values) == max(values):
        spread = max(1.0, abs(mean) / 10)
    elif all(value.is_integer() for value in values):
        spread = max(spread, 0.5)  # a rare flag or count must not become a huge input
    scale = float(f"{max(spread, 1 / MAX_MAGNITUDE):.2g}")
    centre = round(mean, 1 - math.floor(math.log10(scale)))
    return {"centre": centre + 0.0, "scale": scale}
