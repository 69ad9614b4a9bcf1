"""Suggests a mapping. A wrong guess would be a silent misread, so a weak one is left open."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from safe_tui.cells.categories import RARE
from safe_tui.cells.numbers import parse_number
from safe_tui.data.mapping.entries import MISSING_VALUE, Recoder, SiteMapping
from safe_tui.data.mapping.likeness import FEW, OwnColumn, like_code, name_likeness, value_likeness
from safe_tui.data.mapping.vocabulary import StudyColumn
from safe_tui.study.schema import code_key, name_key

State = Literal["same", "given", "guessed", "open"]
"""`same` needs no entry. An `open` link is for a person to settle, and may hold a hint."""

_SURE, _BY_VALUES, _LEAD = 0.6, 0.25, 0.2
_MOST_OPEN = 20  # codes of one column
_MOST_PAIRS = 100_000  # of columns, beyond which the search would take minutes


@dataclass(frozen=True)
class Link:
    own: str | None
    study: str | None
    state: State
    reason: str = ""


@dataclass(frozen=True)
class ColumnLinks:
    column: StudyColumn
    name: Link
    codes: tuple[Link, ...] = ()


@dataclass(frozen=True)
class Suggestion:
    columns: tuple[ColumnLinks, ...]

    def count(self, state: State) -> int:
        return sum(link.state == state for c in self.columns for link in (c.name, *c.codes))


def suggest(
    own: Sequence[OwnColumn],
    columns: Sequence[StudyColumn],
    given: SiteMapping,
    declined: Collection[tuple[str, str]] = (),
) -> Suggestion:
    """`given` is kept where the file has its columns.

    `declined` are guesses not to make again: the study's column, and the site's name or code.
    """
    by_key = {name_key(each.name): each for each in own}
    names = {
        name: Link(by_key[name_key(each)].name, name, "given")
        for each, name in given.columns.items()
        if name_key(each) in by_key
    }
    free = {key: each for key, each in by_key.items() if key not in map(name_key, given.columns)}
    for column in columns:
        if column.name not in names and (same := free.pop(name_key(column.name), None)):
            names[column.name] = Link(same.name, column.name, "same")
    # A list's column of paths is found by its cells.
    columns = [c for c in columns if c.name in names or c.is_needed or c.role != "path"]
    lacking = [column for column in columns if column.name not in names]
    names |= _guess_names([*free.values()], lacking, declined)

    def links(column: StudyColumn) -> ColumnLinks:
        name, recoder = names[column.name], given.recoder(Path(), column.name)
        if name.own is None or name.state == "open" or not column.can_be_recoded:
            entries = recoder.entries if recoder else {}
            return ColumnLinks(column, name, tuple(Link(*e, "given") for e in entries.items()))
        refused = {code for each, code in declined if each == column.name}
        codes = _codes(by_key[name_key(name.own)], column, recoder, refused)
        return ColumnLinks(column, name, tuple(codes))

    return Suggestion(tuple(map(links, columns)))


def _guess_names(
    free: list[OwnColumn], lacking: list[StudyColumn], declined: Collection[tuple[str, str]]
) -> dict[str, Link]:
    """The best pair first. It is a guess only if it is well ahead of every rival for either."""
    found = {column.name: Link(None, column.name, "open") for column in lacking}
    if len(free) * len(lacking) > _MOST_PAIRS:
        return found
    pairs = [
        pair
        for column in lacking
        for own in free
        if (column.name, own.name) not in declined and (pair := _pair(own, column))[0] > 0
    ]
    pairs.sort(key=lambda pair: -pair[0])
    while pairs:
        (score, own, name, reason, is_sure), *others = pairs
        rivals = [each for each in others if each[1] == own or each[2] == name]
        is_sure = is_sure and not (rivals and rivals[0][0] > score - _LEAD)
        found[name] = Link(own, name, "guessed" if is_sure else "open", reason)
        # A column that is only hinted at stays a hint for the others, and is no one's guess.
        pairs = [
            (*each[:4], each[4] and each[1] != own)
            for each in others
            if each[2] != name and not (is_sure and each[1] == own)
        ]
    return found


def _pair(own: OwnColumn, column: StudyColumn) -> tuple[float, str, str, str, bool]:
    (by_name, reason), by_values = name_likeness(own.name, column), value_likeness(own, column)
    score = by_name + _BY_VALUES * by_values
    if by_values > 0:
        reason = f"{reason}, and like values" if reason else "like values"
    elif by_values < 0:
        reason += ", but other values"
    # Words such as male and female tell a column, and a range of numbers does not.
    is_sure = min(score, by_name) >= _SURE or (by_values > 0 and bool(column.codes))
    return score, own.name, column.name, reason, is_sure


def _codes(
    own: OwnColumn, column: StudyColumn, recoder: Recoder | None, declined: Collection[str]
) -> Iterator[Link]:
    yield from (Link(*entry, "given") for entry in (recoder.entries if recoder else {}).items())
    spellings = {code_key(cell): cell for cell, _ in reversed(own.counts.most_common())}
    cells = [c for c in reversed(spellings.values()) if not recoder or recoder.entry_of(c) is None]
    far_codes = own.far_codes(column)
    far = [c for c in cells if (found := parse_number(c)) and found.value in far_codes]
    far = [c for c in far if column.reading(c) != MISSING_VALUE and not _is_code(c, column)]
    strange = [c for c in cells if c not in far and _is_strange(c, column, own)]
    # One number that the study lacks shows that the others may be shifted too.
    is_shifted = RARE not in column.codes and any(map(parse_number, strange))
    guesses = _guess_codes([c for c in strange if c not in declined], cells, column)
    opened = 0
    for cell in sorted(cells, key=lambda c: (n.value if (n := parse_number(c)) else 0, c)):
        reading = column.reading(cell)
        if cell in far:
            link = Link(cell, MISSING_VALUE, "open", "far from the usual values")
        elif cell in strange:
            is_word = column.role == "number" and not column.codes
            link = guesses.get(cell) or Link(cell, MISSING_VALUE if is_word else None, "open")
        elif (recoder and recoder.is_ambiguous(cell)) or (
            is_shifted and reading and parse_number(cell)
        ):
            link = Link(cell, None, "open", "it may not mean what the study's does")
        elif len(spellings) <= FEW or (column.role != "number" and reading):
            link = Link(cell, reading, "same")
        else:
            continue
        opened += link.state == "open"
        if link.state != "open" or opened <= _MOST_OPEN:
            yield link


def _is_code(cell: str, column: StudyColumn) -> bool:
    return code_key(column.reading(cell) or "") in map(code_key, column.codes)


def _is_strange(cell: str, column: StudyColumn, own: OwnColumn) -> bool:
    reading = column.reading(cell)
    is_flag = column.role == "number" and bool(column.codes) and len(own.filled) <= 3
    return reading is None or (is_flag and bool(reading) and not _is_code(cell, column))


def _guess_codes(strange: list[str], cells: list[str], column: StudyColumn) -> dict[str, Link]:
    """A guess stays a hint if another of the column's codes has that meaning already."""
    alike = {cell: code for cell in strange if (code := like_code(cell, column))}
    uses = Counter([*alike.values(), *map(column.reading, cells)])
    found = {}
    for cell, code in alike.items():
        # M is a man beside F, and a woman beside H.
        is_sure = uses[code] == 1 and (
            len(cell) > 1 or all(c in alike for c in strange if not c[1:])
        )
        found[cell] = Link(cell, code, "guessed" if is_sure else "open", "a like word")
    return found
