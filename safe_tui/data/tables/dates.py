"""What dates look like, as `fold` leaves them."""

import re
from collections import Counter

_WORD = r"[^\W\d_]{3,10}\.?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_SHORT_MONTH = r"(jan|feb|m[aä]r|mrz|apr|ma[yi]|ju[nl]|aug|sept?|o[ck]t|nov|de[cz])\.?"
_TIME = r"\d{1,2}:\d\d.*"
_MONTH_AND_YEAR = re.compile(r"([^\W\d_]{3})[-/ ](\d\d|\d{4})")

DATE = re.compile(
    rf"(\d{{1,4}}([-/.])\d{{1,2}}\2\d{{1,4}}|(19|20)\d\d[-/]\d\d|\d\d?/(19|20)\d\d"
    rf"|\d\d?(st|nd|rd|th|\.)?[-/ ]?{_WORD}[-/, ]*\d{{2,4}}|{_MONTH}[-/ ](\d\d?\w*,? )?\d{{2,4}}"
    rf"|(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01]))([t ,]+{_TIME})?|{_TIME}"
)
"""Loose, so it is only for a column that is nearly all dates."""

SPREADSHEET_DATE = re.compile(
    rf"((19|20)\d\d-\d\d-\d\d|\d\d?([-/.])\d\d?\3(19|20)\d\d|\d\d?/\d\d?/\d\d)([t ]{_TIME})?"
    rf"|\d\d?[-. ]+{_SHORT_MONTH}([- ]\d\d(\d\d)?)?|{_SHORT_MONTH}[- ]\d\d"
)
"""What a spreadsheet makes of a band such as `1-3`."""


def are_months(counts: Counter[str]) -> bool:
    """Months in any language: up to twelve short words, each before a year."""
    matches = {key: match for key in counts if (match := _MONTH_AND_YEAR.fullmatch(key))}
    months = {match[1] for match in matches.values()}
    return sum(counts[key] for key in matches) >= 0.9 * counts.total() and 8 <= len(months) <= 12
