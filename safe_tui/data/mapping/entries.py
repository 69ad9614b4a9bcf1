"""What a mapping says, and what it does to a header and to cells."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from safe_tui.cells.numbers import parse_number
from safe_tui.errors import InputError
from safe_tui.findings import Finding, listing, quote
from safe_tui.study.schema import code_key, name_key, value_key

MISSING_VALUE = ""


@dataclass(frozen=True, eq=False)
class SiteMapping:
    """Each entry leads from the site's spelling to the study's. None may be logged or sent."""

    columns: Mapping[str, str] = field(default_factory=dict)
    codes: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By the study's name for the column."""
    file: Path = Path("the mapping")

    def own_names(self, names: Iterable[str]) -> list[str]:
        own = {name_key(name): each for each, name in self.columns.items()}
        return [own.get(name_key(name), name) for name in names]

    def renamed(self, path: Path, header: Sequence[str], read: Collection[str]) -> tuple[str, ...]:
        """Raises InputError if the table lacks a column that is mapped to one that is `read`."""
        present, wanted = set(map(name_key, header)), set(map(name_key, read))
        for own, name in self.columns.items():
            if name_key(name) in wanted and name_key(own) not in present:
                raise InputError(
                    f"{self.file.name} reads {quote(name)} from the column {quote(own)}, "
                    f"which {path.name} lacks.",
                    f"Correct that entry. The file has: {listing(filter(None, header), 20)}.",
                )
        # A column that merely has the study's name gives way to the one that is mapped to it.
        names = {name_key(name): f"{name} (not read)" for name in self.columns.values()}
        names |= {name_key(own): name for own, name in self.columns.items()}
        return tuple(names.get(name_key(name), name) for name in header)

    def recoder(self, path: Path, column: str) -> "Recoder | None":
        found = (name for name in self.codes if name_key(name) == name_key(column))
        return next((Recoder(self, path, name) for name in found), None)

    def findings(self) -> list[Finding]:
        """Spelt out, so that whoever approves sees what the data is taken to mean."""
        found = [f"the column {_readings(self.columns)}"] if self.columns else []
        found += (f"{_readings(entries)} in {name}" for name, entries in self.codes.items())
        return [Finding.notice("mapping", f"{self.file.name} reads {each}.") for each in found]


def _readings(entries: Mapping[str, str]) -> str:
    pairs = (f"{quote(a)} as {quote(b) if b else 'missing'}" for a, b in entries.items())
    return listing(pairs, 20)


NO_MAPPING = SiteMapping()


class Recoder:
    """Of one column. All entries apply at once, so two codes can swap."""

    def __init__(self, mapping: SiteMapping, path: Path, column: str) -> None:
        self._mapping, self._path, self._column = mapping, path, column
        self.entries = entries = mapping.codes[column]
        self._own = {key(own): own for key in (value_key, code_key) for own in entries}
        # A word that is mapped to a number, as "negative" to 0, only spells that number.
        self._taken = {
            value_key(code): own
            for own, code in entries.items()
            if code != MISSING_VALUE and (parse_number(own) or not parse_number(code))
        }

    def entry_of(self, cell: str) -> str | None:
        """The site's code that the cell spells, if the mapping lists it."""
        return self._own.get(code_key(cell), self._own.get(value_key(cell)))

    def is_ambiguous(self, cell: str) -> bool:
        """With 2 mapped to 1 and no word on 1, two answers would be read as one. So with words."""
        return self.entry_of(cell) is None and value_key(cell) in self._taken

    def __call__(self, cell: str) -> str:
        if (own := self.entry_of(cell)) is not None:
            return self.entries[own]
        if self.is_ambiguous(cell):
            raise InputError(
                f"{self._mapping.file.name} reads {quote(self._taken[value_key(cell)])} as "
                f"{quote(cell)} in {quote(self._column)}, but {self._path.name} has its own "
                f"{quote(cell)} there too.",
                f"Give {quote(cell)} an entry as well, even if it keeps its meaning.",
            )
        return cell
