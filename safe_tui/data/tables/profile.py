"""Tells from a column of the test set what kind it is, and drafts its feature.

A feature goes to every site, so it shows no single patient: figures are rounded, extremes are
never given, and a rare category is not named.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.tables.missing import MISSING
from safe_tui.data.tables.numbers import parse_number
from safe_tui.data.tables.wording import counted, quote
from safe_tui.study.schema import (
    MAX_CATEGORIES,
    MAX_MAGNITUDE,
    MAX_NAME_LENGTH,
    CategoryFeature,
    NumberFeature,
    name_key,
    tidy,
    value_key,
)

FEWEST_ROWS = 3  # that stand behind anything the schema says

_WORD = r"[^\W\d_]{3,10}\.?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d{1,2}:\d\d.*"
_DATE = re.compile(
    rf"(\d{{1,4}}([-/.])\d{{1,2}}\2\d{{1,4}}|(19|20)\d\d[-/]\d\d|\d\d?/(19|20)\d\d"
    rf"|\d\d?(st|nd|rd|th|\.)?[-/ ]?{_WORD}[-/, ]*\d{{2,4}}|{_MONTH}[-/ ](\d\d?\w*,? )?\d{{2,4}}"
    rf"|(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01]))([t ,]+{_TIME})?|{_TIME}"
)
_CODE = re.compile(r"\d+[a-z]")
_MONTH_AND_YEAR = re.compile(r"([^\W\d_]{3})[-/ ](\d\d|\d{4})")


class Kind(Enum):
    """The values are the words of the notice that a column is left out."""

    NUMBER = "numbers"
    CATEGORY = "categories"
    EMPTY = "empty, or nearly so"
    DATE = "dates or times"
    IDENTIFIER = "identifiers"
    FREE_TEXT = "free text, or too many rare values"


class Profile:
    """The distinct values of a column, by their keys."""

    def __init__(self, name: str, cells: Iterable[str] | Counter[str]) -> None:
        self.name = name
        self.counts: Counter[str] = Counter()
        self.spelling: dict[str, str] = {}
        for cell, count in Counter(cells).most_common():
            key = value_key(cell)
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

    def kind(self, *, sampled_share: float = 1.0, asked_for: bool = False) -> Kind:
        """A column of numbers that was `asked_for` by name is never taken for anything else."""
        total = self.counts.total()
        if total < FEWEST_ROWS:
            return Kind.EMPTY
        numeric = sum(self.counts[key] for key in self._numbers)
        # A few words among many different numbers are bad cells, unless they are codes like 11A.
        has_codes = any(_CODE.fullmatch(key) for key in self._common())
        is_number = numeric == total or (
            numeric >= 0.8 * total and len(self._numbers) > 10 and not has_codes
        )
        if is_number and asked_for:
            return Kind.NUMBER
        if self._is_date():
            return Kind.DATE
        if total >= 20 and len(self.counts) >= 0.95 * total:
            if not is_number:
                wordy = sum(key.count(" ") > 2 for key in self.counts) > total / 2
                return Kind.FREE_TEXT if wordy else Kind.IDENTIFIER
            if self._is_serial(total / sampled_share):
                return Kind.IDENTIFIER
        if is_number:
            return Kind.NUMBER
        common = self._common()
        covered = sum(self.counts[key] for key in common)
        wordy = sum(self.counts[key] for key in self.counts if key.count(" ") > 0) > total / 4
        too_rare = covered < (0.8 if wordy and len(self.counts) > 20 else 0.5) * total
        return Kind.FREE_TEXT if too_rare or len(common) > MAX_CATEGORIES else Kind.CATEGORY

    def _is_date(self) -> bool:
        most = 0.9 * self.counts.total()
        if sum(count for key, count in self.counts.items() if _DATE.fullmatch(key)) >= most:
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
        if 2 * sum(self.counts[key] for key in self._numbers) > self.counts.total():
            word = next(key for key in self.counts if key not in self._numbers)
            notices.append(
                f"{self.name} is read as categories, not numbers, "
                f"because it holds {quote(self.spelling[word])}."
            )
        return CategoryFeature(name=self.name, categories=tuple(map(self.shown, common)))


def number_feature(name: str, column: NDArray[np.float64]) -> NumberFeature:
    """Centre and scale are the mean and the standard deviation, to two digits of the latter."""
    values: Sequence[float] = column[~np.isnan(column)].tolist()
    mean = math.fsum(values) / len(values)
    spread = math.sqrt(math.fsum((value - mean) ** 2 for value in values) / len(values))
    if min(values) == max(values):
        spread = max(1.0, abs(mean) / 10)
    elif all(value.is_integer() for value in values):
        spread = max(spread, 0.5)  # a rare flag or count must not become a huge input
    scale = float(f"{max(spread, 1 / MAX_MAGNITUDE):.2g}")
    centre = round(mean, 1 - math.floor(math.log10(scale)))
    return NumberFeature(name=name, centre=centre + 0.0, scale=scale)
