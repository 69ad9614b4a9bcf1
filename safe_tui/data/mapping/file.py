"""Reads a mapping's TOML file, and holds each entry against the study."""

import difflib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safe_tui.cells.numbers import number_text, parse_number
from safe_tui.data.mapping.entries import MISSING_VALUE, SiteMapping
from safe_tui.data.mapping.vocabulary import StudyColumn, fingerprint, study_columns
from safe_tui.errors import InputError
from safe_tui.findings import listing, quote
from safe_tui.study.file import read_keys
from safe_tui.study.schema import code_key, fold, name_key, tidy
from safe_tui.study.settings import Schema

STAMP = "written_for"


@dataclass(frozen=True)
class Examined:
    mapping: SiteMapping
    """The entries that fit the study."""
    faults: list[InputError]
    is_for_study: bool


def read_mapping(path: Path, schema: Schema) -> SiteMapping:
    """Raises InputError unless the file was written for this study, and all of it applies."""
    found = examine(path, schema)
    if found.faults:
        raise found.faults[0]
    return found.mapping


def examine(path: Path, schema: Schema) -> Examined:
    """Raises InputError only where the file is no TOML."""
    keys, reader = read_keys(path), _Reader(path, schema)
    stamp, wanted = keys.pop(STAMP, None), fingerprint(schema)
    mapping = reader.read(keys)
    is_for_study = fold(str(stamp)) == wanted
    if not is_for_study and (mapping.columns or mapping.codes or reader.faults):
        whose = "was written for another study" if stamp else "does not say which study it is for"
        unsure = InputError(
            f"{path} {whose}, and a code may mean something else in this one.",
            f'Check each entry against this study. Then begin the file with {STAMP} = "{wanted}"',
        )
        reader.faults.insert(0 if stamp else len(reader.faults), unsure)
    return Examined(mapping, reader.faults, is_for_study)


class _Reader:
    def __init__(self, path: Path, schema: Schema) -> None:
        self._path = path
        self._columns = {name_key(each.name): each for each in study_columns(schema)}
        self.faults: list[InputError] = []

    def read(self, keys: dict[str, Any]) -> SiteMapping:
        columns = self._renames(keys.pop("columns", {}))
        codes: dict[str, dict[str, str]] = {}
        for name, entries in self._section("codes", keys.pop("codes", {})).items():
            if not (column := self._column(name)):
                continue
            if column.can_be_recoded:
                self._recodes(column, entries, codes.setdefault(column.name, {}))
            else:
                self._fault(f"the cells of {quote(name)} cannot be mapped", "Take that part out.")
        for key in keys:
            self._fault(
                f"{quote(key)} is no part of a mapping",
                "Put names under [columns], and a column's codes under [codes.NAME].",
            )
        return SiteMapping(columns, {name: own for name, own in codes.items() if own}, self._path)

    def _renames(self, section: object) -> dict[str, str]:
        found: dict[str, str] = {}
        for own, name in self._entries("columns", section):
            if not (column := self._column(name, own)):
                continue
            if not own or name_key(own) in map(name_key, found):
                self._fault(
                    f"the column {quote(own)} is listed twice, or has no name",
                    "Give each column one entry. Case and underscores do not count.",
                )
            elif other := next((each for each in found if found[each] == column.name), None):
                self._fault(
                    f"both {quote(other)} and {quote(own)} are mapped to {quote(column.name)}",
                    "Keep one of them.",
                )
            else:
                found[own] = column.name
        return found

    def _recodes(self, column: StudyColumn, section: object, found: dict[str, str]) -> None:
        listed = {code_key(own): code for own, code in found.items()}
        for own, written in self._entries(f"codes.{column.name}", section):
            if (code := _code_of(column, written)) is None:
                known = "numbers" if column.role == "number" else listing(map(quote, column.codes))
                self._fault(
                    f"{quote(own)} is mapped to {quote(written)}, which is no code of the study's "
                    f"{quote(column.name)}",
                    f"The study has {known}. This site's code goes on the left"
                    + ("." if column.role == "split" else ', and "" on the right means missing.'),
                )
            elif listed.setdefault(code_key(own), code) != code:
                self._fault(
                    f"the code {quote(own)} of {quote(column.name)} has two meanings",
                    "Give it one entry. Case does not count, and 1.0 is 1.",
                )
            else:
                found[own] = code

    def _column(self, name: str, own: str = "") -> StudyColumn | None:
        if not (column := self._columns.get(name_key(name))):
            remedy = f"It reads {listing((each.name for each in self._columns.values()), 20)}."
            if name_key(own) in self._columns:
                remedy = "This site's name goes on the left, and the study's on the right."
            elif near := difflib.get_close_matches(name_key(name), self._columns, n=1):
                remedy = f"Did you mean {quote(self._columns[near[0]].name)}?"
            self._fault(f"the study reads no column {quote(name)}", remedy)
        return column

    def _section(self, title: str, section: object) -> Mapping[str, object]:
        if isinstance(section, dict):
            return section
        self._fault(
            f"{quote(title)} is not a section",
            "Put names under [columns], and a column's codes under [codes.NAME].",
        )
        return {}

    def _entries(self, title: str, section: object) -> Iterator[tuple[str, str]]:
        for own, value in self._section(title, section).items():
            if isinstance(value, str | int | float):
                yield (
                    tidy(own),
                    number_text(value) if isinstance(value, float) else tidy(str(value)),
                )
            else:
                self._fault(
                    f"the entry {quote(own)} of {quote(title)} is not one text",
                    'Write each as "this site\'s" = "the study\'s", with quotes around anything '
                    "that holds a point.",
                )

    def _fault(self, cause: str, remedy: str) -> None:
        self.faults.append(InputError(f"{self._path}: {cause}.", remedy))


def _code_of(column: StudyColumn, written: str) -> str | None:
    if code := column.reading(written) or column.classes.get(written, ("",))[0]:
        # A doubtful spelling such as 1.234 would be left to the table's own decimal mark.
        number = parse_number(code) if column.role == "number" else None
        return number_text(number.value) if number else code
    # Of all the words for a missing value only these count, so that a `?` left to fill in does not.
    is_missing = fold(written) in (MISSING_VALUE, "missing") and column.role != "split"
    return MISSING_VALUE if is_missing else None
