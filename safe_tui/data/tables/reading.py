"""What every format gives: rows of text."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from safe_tui.cells.columns import Block, Row
from safe_tui.errors import InputError
from safe_tui.findings import Finding

EXPORT_AGAIN = "Export the table again, as CSV, xlsx or Parquet."


@dataclass(frozen=True)
class Layout:
    """Where the table lies in a file, and what is wanted of it."""

    line: int  # the header's last
    names: tuple[str, ...]
    used: Collection[int]  # the columns that will be read
    categories: Mapping[int, Collection[str]]  # what a study lists for some of them
    is_open: bool = False  # no study has yet said how the other columns are written


class Reading(ABC):
    """One way to read a file: a text with one separator, or one sheet of a workbook."""

    separator: str | None = None
    sheet: str | None = None
    is_large = False

    @abstractmethod
    def parts(self) -> Iterator[Row | Block]:
        """The rows as they stand, among which the header is sought."""

    def body(self, layout: Layout) -> Iterator[Row | Block]:
        """The rows again, now that the header is known. Those above the data may be left out."""
        return self.parts()

    def review(self, layout: Layout, skipped: Collection[int]) -> list[Finding]:
        """What there is to say of the body, but for the `skipped` lines. May raise InputError."""
        return []

    def merged_down(self, line: int) -> dict[int, int]:
        """The columns in which a merged cell goes on below `line`, and its last line in each."""
        return {}

    def rows(self) -> Iterator[Row]:
        for part in self.parts():
            yield from part.rows() if isinstance(part, Block) else [part]


@contextmanager
def refusing_damage(path: Path, kind: str) -> Iterator[None]:
    """The readers of packed formats raise errors of a dozen types for a damaged file."""
    try:
        yield
    except (InputError, ImportError):
        raise
    except Exception as error:
        raise InputError(f"{path.name} is not a readable {kind} file.", EXPORT_AGAIN) from error
