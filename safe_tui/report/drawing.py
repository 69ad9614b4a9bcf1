"""Plain SVG. Word processors ignore style sheets, so each shape carries its own attributes."""

import textwrap
import unicodedata
from collections.abc import Iterable
from typing import Literal
from xml.etree import ElementTree

from safe_tui.text import printable

INK, GREY, RULE, BLUE, PALE = "#17212b", "#566573", "#d8dee4", "#17679e", "#9cc7e8"
FONT_SIZE = 12
LINE_HEIGHT = 15
_FONTS = "Arial, Helvetica, sans-serif"

Point = tuple[float, float]


class Drawing:
    def __init__(self, width: int, height: int) -> None:
        self.width, self.height = width, height
        self._shapes: list[ElementTree.Element] = []
        self.box((0, 0), width, height, fill="white")

    def line(self, start: Point, end: Point, stroke: str = INK, *, dashed: bool = False) -> None:
        dashes = {"stroke_dasharray": "4 3"} if dashed else {}
        self._add("line", x1=start[0], y1=start[1], x2=end[0], y2=end[1], stroke=stroke, **dashes)

    def curve(self, points: Iterable[Point]) -> None:
        self._add("polyline", points=_points(points), fill="none", stroke=BLUE, stroke_width=1.5)

    def polygon(self, *points: Point, fill: str = INK) -> None:
        self._add("polygon", points=_points(points), fill=fill)

    def box(
        self, corner: Point, width: float, height: float, *, fill: str, stroke: str = "none"
    ) -> None:
        x, y = corner
        self._add("rect", x=x, y=y, width=width, height=height, fill=fill, stroke=stroke)

    def dot(self, centre: Point, fill: str = BLUE) -> None:
        self._add("circle", cx=centre[0], cy=centre[1], r=3.5, fill=fill, stroke=BLUE)

    def text(
        self,
        at: Point,
        words: str,
        anchor: Literal["start", "middle", "end"] = "start",
        *,
        bold: bool = False,
        upright: bool = False,
    ) -> None:
        """`at` is level with the middle of the letters."""
        x, y = at
        label = self._add("text", x=x, y=y + FONT_SIZE / 3, text_anchor=anchor, fill=INK)
        label.text = printable(words)
        if bold:
            label.set("font-weight", "bold")
        if upright:
            label.set("transform", f"rotate(-90 {x:g} {y:g})")

    def to_svg(self, title: str) -> str:
        """It serves both as a file and inside a page."""
        root = _element(
            "svg",
            xmlns="http://www.w3.org/2000/svg",
            width=self.width,
            height=self.height,
            viewBox=f"0 0 {self.width} {self.height}",
            role="img",
            font_family=_FONTS,
            font_size=FONT_SIZE,
        )
        ElementTree.SubElement(root, "title").text = printable(title)
        root.extend(self._shapes)
        return ElementTree.tostring(root, encoding="unicode") + "\n"

    def _add(self, tag: str, **attributes: str | float) -> ElementTree.Element:
        self._shapes.append(_element(tag, **attributes))
        return self._shapes[-1]


def width_of(words: str) -> float:
    """A generous guess, since the reader's font is not known."""
    return FONT_SIZE * sum(map(_ems, words))


def wrap(words: str, room: float, most_lines: int = 3) -> list[str]:
    """Lines that fit in `room`. What is left after the last is cut."""
    words, lines = printable(words), [""]
    for letters in range(min(len(words), int(room) // 3), 1, -1):
        lines = textwrap.wrap(words, letters) or [""]
        if max(map(width_of, lines)) <= room:
            break
    if len(lines) > most_lines:
        return [*lines[: most_lines - 1], lines[most_lines - 1][:-1] + "…"]
    return lines if len(words) > 1 else [words]


def _ems(letter: str) -> float:
    if letter in "MWmw%@" or unicodedata.east_asian_width(letter) in "WF":
        return 1.0
    return 0.34 if letter in " .,:;'()[]-/fijlrtI" else 0.76 if letter.isupper() else 0.6


def _element(tag: str, **attributes: str | float) -> ElementTree.Element:
    return ElementTree.Element(
        tag,
        {
            name.replace("_", "-"): value if isinstance(value, str) else f"{round(value, 2):g}"
            for name, value in attributes.items()
        },
    )


def _points(points: Iterable[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
