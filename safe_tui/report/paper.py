"""What a report is made of. The page, the CSVs and the SVGs all come from these blocks."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

from safe_tui.report.drawing import Drawing
from safe_tui.text import spreadsheet_cell

Tone = Literal["plain", "note", "good", "warn", "bad"]


@dataclass(frozen=True)
class Text:
    """A paragraph. Its `lead` comes first, in bold."""

    kind: ClassVar = "text"
    text: str
    lead: str = ""
    tone: Tone = "plain"


@dataclass(frozen=True)
class Bullets:
    kind: ClassVar = "bullets"
    items: Sequence[Text]
    heading: str = ""


class Cell(NamedTuple):
    """The page shows `text`. A CSV has the `figure`, unrounded, where there is one."""

    text: str
    figure: float | None = None
    shade: float | None = None
    """From 0 to 1."""

    @classmethod
    def of(cls, figure: float | None, form: str = ",") -> "Cell":
        return cls("" if figure is None else format(figure, form), figure)


class Column(NamedTuple):
    title: str
    kind: Literal["text", "number", "key"] = "number"


@dataclass(frozen=True)
class Row:
    name: str
    cells: Sequence[Cell | str] = ()
    style: Literal["plain", "total", "heading", "group", "level"] = "plain"
    remark: str = ""
    """It stands in place of the cells."""

    @property
    def shown(self) -> list[Cell]:
        return [cell if isinstance(cell, Cell) else Cell(cell) for cell in self.cells]


@dataclass(frozen=True)
class Table:
    kind: ClassVar = "table"
    file: str
    caption: str
    corner: str
    """The heading over the rows' names."""
    columns: Sequence[Column]
    rows: Sequence[Row]
    notes: Sequence[str] = ()
    csv: str | None = None
    """Where the results have a CSV of these figures already."""

    @property
    def layout(self) -> str:
        """A few figures stay near their names, and shaded cells are of one width."""
        if any(cell.shade is not None for row in self.rows for cell in row.shown):
            return "even"
        is_few = len(self.columns) <= 2 and all(each.kind == "number" for each in self.columns)
        return "narrow" if is_few else "wide"

    def files(self) -> Iterator[tuple[str, str]]:
        yield self.file, self.csv or self._to_csv()

    def _to_csv(self) -> str:
        text = io.StringIO()
        table = csv.writer(text)
        table.writerow(map(spreadsheet_cell, [self.corner, *(c.title for c in self.columns)]))
        for row in self.rows:
            cells = (spreadsheet_cell(c.text) if c.figure is None else c.figure for c in row.shown)
            table.writerow([spreadsheet_cell(row.name), *cells])
        return text.getvalue()


@dataclass(frozen=True)
class Figure:
    kind: ClassVar = "figure"
    name: str
    caption: str
    legend: str
    panels: Sequence[Drawing]
    """Each fits a printed page."""

    def files(self) -> Iterator[tuple[str, str]]:
        for number, panel in enumerate(self.panels, 1):
            suffix = f"-{number}" if number > 1 else ""
            yield f"{self.name}{suffix}.svg", panel.to_svg(self.caption)


Block = Text | Bullets | Table | Figure


@dataclass
class Section:
    title: str
    counts: Counter[str]
    """Of the tables and figures so far, which sections share."""
    prefix: str = ""
    blocks: list[tuple[str, Block]] = field(default_factory=list)
    """Each with its label, if it is numbered."""

    def label(self, kind: type[Table | Figure]) -> str:
        """Of the next one that is added."""
        return f"{kind.kind.capitalize()} {self.prefix}{self.counts[kind.kind] + 1}"

    def add(self, block: Block) -> str:
        label = ""
        if isinstance(block, Table | Figure):
            label = self.label(type(block))
            self.counts[block.kind] += 1
        self.blocks.append((label, block))
        return label

    def say(self, *sentences: str, lead: str = "", tone: Tone = "plain") -> None:
        """A paragraph of those sentences that are not empty."""
        if (text := " ".join(filter(None, sentences))) or lead:
            self.add(Text(text, lead, tone))


class Paper:
    """Tables and figures are numbered as they are added, so write the sections in order."""

    def __init__(self, title: str, dates: str) -> None:
        self.title, self.dates = title, dates
        self.alerts: list[Text] = []
        self.sections: list[Section] = []
        self.appendices: list[Section] = []
        self._counts: Counter[str] = Counter()
        self._appendix_counts: Counter[str] = Counter()

    def section(self, title: str) -> Section:
        self.sections.append(Section(title, self._counts))
        return self.sections[-1]

    def appendix(self, title: str) -> Section:
        self.appendices.append(Section(title, self._appendix_counts, "S"))
        return self.appendices[-1]

    def files(self) -> dict[str, str]:
        """Each table as a CSV and each figure as an SVG, by name."""
        blocks = (block for each in self.sections + self.appendices for _, block in each.blocks)
        numbered = (block for block in blocks if isinstance(block, Table | Figure))
        return dict(file for block in numbered for file in block.files())
