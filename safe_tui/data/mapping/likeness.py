"""How alike a site's names, codes and values are to the study's."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from safe_tui.cells.categories import RARE, truth_of
from safe_tui.cells.numbers import parse_number, split_limit
from safe_tui.cells.spellings import MISSING, is_patient_id, words_of
from safe_tui.data.mapping.vocabulary import StudyColumn
from safe_tui.data.tables.draft import LABEL_NAMES
from safe_tui.data.tables.far_values import Values, missing_codes
from safe_tui.data.tables.findings import site_codes
from safe_tui.study.schema import NumberFeature, fold

FEW = 10
"""Up to so many distinct numbers may be codes."""

_SYNONYMS = (
    ("sex", "gender", "geschlecht", "sexe", "sexo"),
    ("age", "alter", "edad"),
    ("yes", "ja", "j", "oui", "si", "sim"),
    ("no", "nein", "non", "nee", "nao"),
    ("male", "m", "man", "mannlich", "maennlich", "masculin", "masculino", "homme", "hombre"),
    ("female", "f", "w", "woman", "weiblich", "feminin", "femenino", "femme", "mujer"),
    ("positive", "pos", "positiv", "+"),
    ("negative", "neg", "negativ"),
    ("train", "learn", "learning", "development", "derivation"),
    ("test", "holdout", "hold-out", "held out", "held-out"),
)
_MEANING = {word: group[0] for group in _SYNONYMS for word in group}
_UNIT = re.compile(r"\(.*?\)|\[.*?\]")
_NEGATIONS = {"no", "non", "not", "never", "without"}
_LONGEST_ABBREVIATION = 12


def _bare(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text)
    return "".join(char for char in letters if not unicodedata.combining(char))


@cache
def _words(name: str) -> tuple[str, ...]:
    return tuple(words_of(_bare(_UNIT.sub(" ", name))))


def _abbreviates(short: str, words: Sequence[str]) -> bool:
    """Whether it is made of the words' beginnings, as `sbp` and `exang` are."""

    @cache
    def fits(at: int, word: int) -> bool:
        if at == len(short) or word == len(words):
            return at == len(short)
        ends = range(at + 1, len(short) + 1)
        return (at > 0 and fits(at, word + 1)) or any(
            fits(end, word + 1) for end in ends if words[word].startswith(short[at:end])
        )

    words = words[:_LONGEST_ABBREVIATION]
    return len(short) < min(_LONGEST_ABBREVIATION, sum(map(len, words))) and fits(0, 0)


def name_likeness(own: str, column: StudyColumn) -> tuple[float, str]:
    """From 0 to 1, with the reason. Below 0.6 the names only hint at each other."""
    one, other = _words(own), _words(column.name)
    joined, wanted = "".join(one), "".join(other)
    if not joined or not wanted:
        return 0, ""
    if joined == wanted or sorted(one) == sorted(other):
        return 1, "the same words"
    meanings = [{_MEANING.get(word, word) for word in each} for each in (one, other)]
    if meanings[0] == meanings[1] or (column.role == "patient" and is_patient_id(own)):
        return 0.9, "a name of the same meaning"
    # `bp1` is not `bp2`, nor `smoker` `non smoker`.
    if re.findall(r"\d+", joined) != re.findall(r"\d+", wanted):
        return 0, ""
    if _NEGATIONS.intersection(one) != _NEGATIONS.intersection(other):
        return 0, ""
    if meanings[0] < meanings[1] or meanings[1] < meanings[0]:
        return 0.5, "a part of the name"  # `age` may be `age years`, or `age at death`
    if min(len(joined), len(wanted)) > 1 and (
        _abbreviates(joined, other) or _abbreviates(wanted, one)
    ):
        return 0.7, "an abbreviation"
    matcher = difflib.SequenceMatcher(None, joined, wanted)
    if matcher.quick_ratio() >= 0.7 and (ratio := matcher.ratio()) >= 0.7:
        # `hdl` and `ldl` differ at the start of a word, and a slip of the pen seldom does.
        is_slip = ratio >= 0.85 and [w[0] for w in one] == [w[0] for w in other]
        return 0.65 if is_slip else 0.4, "a similar name"
    return (0.4, "a label's name") if column.role == "label" and joined in LABEL_NAMES else (0, "")


def like_code(cell: str, column: StudyColumn) -> str | None:
    """The one code of the study that a word seems to mean. A number gives no clue."""
    text = _bare(fold(cell))
    if parse_number(cell) or not (words := _words(cell) or (text,))[0]:
        return None
    codes = {code: _words(code) for code in column.codes if code != RARE and not parse_number(code)}
    if meaning := _MEANING.get(text):
        alike = [code for code in codes if _MEANING.get(_bare(fold(code))) == meaning]
        if found := alike[0] if len(alike) == 1 else column.reading(meaning):
            return found
    if truth_of(text) is not None or re.search(r"[\d<>+(\[]|-$", text):
        return None
    alike = [code for code, other in codes.items() if sorted(other) == sorted(words)]
    alike = alike or [
        code
        for code, other in codes.items()
        if _is_short_for(words, other) or _is_short_for(other, words)
    ]
    return alike[0] if len(alike) == 1 else None


def _is_short_for(short: Sequence[str], long: Sequence[str]) -> bool:
    """Word for word, or by initials. `I` is not short for `IV`, nor `smoker` for `smoker, ex`."""
    if not short or sum(map(len, long)) < 4 or truth_of("".join(short)) is not None:
        return False
    is_cut = len(short) == len(long) and all(map(str.startswith, long, short))
    return is_cut or "".join(short) == "".join(word[0] for word in long)


@dataclass(frozen=True, eq=False)
class OwnColumn:
    name: str
    counts: Counter[str]
    """Of its cells. Where they are of very many kinds, only of the first rows."""

    @cached_property
    def filled(self) -> list[str]:
        return [cell for cell in self.counts if fold(cell) not in MISSING]

    @cached_property
    def _numbers(self) -> Values:
        read = {cell: n.value for cell in self.filled if (n := parse_number(split_limit(cell)[1]))}
        return np.repeat(list(read.values()), np.array([self.counts[c] for c in read], np.intp))

    def far_codes(self, column: StudyColumn) -> list[float]:
        """Those that a check of this column as the study's would doubt."""
        if not column.figures or not self._numbers.size:
            return missing_codes(self._numbers)
        centre, scale = column.figures
        return site_codes(
            self._numbers, NumberFeature(name=column.name, centre=centre, scale=scale)
        )

    @cached_property
    def figures(self) -> tuple[float, float] | None:
        """The mean and the spread, of a column of numbers."""
        values = self._numbers[~np.isin(self._numbers, missing_codes(self._numbers))]
        is_number = 2 * self._numbers.size > sum(map(self.counts.__getitem__, self.filled))
        return (float(values.mean()), float(values.std())) if is_number and values.size else None


def value_likeness(own: OwnColumn, column: StudyColumn) -> int:
    """1 where the values speak for the match, -1 where they speak against it, and else 0."""
    if not own.filled or not column.can_be_recoded:
        return 0
    if not column.codes:
        if not own.figures:
            return 0 if len(own.filled) <= FEW else -1
        (mean, spread), (centre, scale) = own.figures, column.figures
        if abs(mean - centre) > 3 * scale:
            return -1
        return int(
            len(own.filled) > FEW and abs(mean - centre) < scale and 0.5 < spread / scale < 2
        )
    if len(own.filled) > 3 * len(column.codes) + FEW and RARE not in column.codes:
        return -1
    # Any two columns may share 0 and 1, or yes and no.
    words = [c for c in own.filled if not parse_number(c) and truth_of(fold(c)) is None]
    met = {column.reading(cell) or like_code(cell, column) for cell in words[: 2 * FEW]}
    return int(column.role != "number" and len(met - {None}) > 1)
