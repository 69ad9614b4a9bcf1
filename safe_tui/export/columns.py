"""How a table's cells are read, in the terms of a file that has only exact numbers and strings."""

from itertools import chain

from safe_tui.cells.categories import ABSENT, RARE, UNKNOWN, Matcher
from safe_tui.cells.numbers import parse_number
from safe_tui.cells.spellings import MISSING
from safe_tui.study.schema import CategoryFeature, NumberFeature, value_key

_ANSWERS = "no", "n", "false", "0", "yes", "y", "true", "1"


def missing_codes(feature: NumberFeature) -> list[float]:
    return [number.value for code in feature.missing or () if (number := parse_number(code))]


def spellings(feature: CategoryFeature) -> dict[str, int]:
    """The usual ways to write each value, with its place. A missing value comes after the last."""
    matcher = Matcher(zip(feature.categories), feature.missing or ())
    words = (*feature.categories, *(feature.missing or ()), *MISSING, *_ANSWERS, "NaN")
    codes = {each: matcher.code_of(each) for each in sorted(set(chain(*map(_forms, words))))}
    blank = len(feature.categories)
    return {each: blank if at == ABSENT else at for each, at in codes.items() if at != UNKNOWN}


def place_of_unlisted(feature: CategoryFeature) -> int:
    """That of the values which the draft withheld, or else that of a missing value."""
    categories = feature.categories
    return categories.index(RARE) if RARE in categories else len(categories)


def _forms(word: str) -> list[str]:
    key = value_key(word)
    as_float = [f"{key}.0"] if key.lstrip("-").isdecimal() else []
    return [word, key, word.lower(), word.upper(), word.capitalize(), word.title(), *as_float]
