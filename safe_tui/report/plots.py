"""The report's kinds of plot. None needs colour to be read."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from safe_tui.homes.performance import Curve
from safe_tui.report.charts import Axis, RatioAxis
from safe_tui.report.drawing import (
    BLUE,
    GREY,
    LINE_HEIGHT,
    PALE,
    RULE,
    Drawing,
    Point,
    width_of,
    wrap,
)
from safe_tui.text import sentence

WIDTH = 660
"""It fills an A4 page between the margins."""
_MOST_HEIGHT = 820
_MOST_LABEL = 250
_INDENT, _GAP = 12, 22


class Estimate(NamedTuple):
    """A line of a plot. One with no figure is a heading, or has only its text."""

    label: str
    figure: float | None = None
    ends: tuple[float, float] | None = None
    text: str = ""
    style: Literal["plain", "total", "heading", "level"] = "plain"


@dataclass(frozen=True)
class EstimatePlot:
    """Labels on the left, figures with their intervals on one axis, and their text on the right."""

    estimates: Sequence[Estimate]
    axis: Axis | RatioAxis
    axis_title: str
    heading: str
    """Over the texts."""
    reference: float | None = None
    has_bars: bool = False

    def panels(self) -> list[Drawing]:
        return [self._draw(lines) for lines in self._pages()]

    def _pages(self) -> Iterator[list[Estimate]]:
        page: list[Estimate] = []
        height = 0
        for each in self.estimates:
            if height + _height(each) * (1 + (each.style == "heading")) > _MOST_HEIGHT:
                yield page
                page, height = [], 0
            page.append(each)
            height += _height(each)
        yield page

    def _draw(self, estimates: Sequence[Estimate]) -> Drawing:
        labels = (width_of(line) for each in self.estimates for line in _label(each))
        texts = (self.heading, *(each.text for each in self.estimates))
        left = max(labels) + _INDENT + _GAP
        right = max(WIDTH - max(map(width_of, texts)) - _GAP, left + 100)
        top, bottom = 22, 26 + sum(map(_height, estimates))
        title = wrap(self.axis_title, 2 * min((left + right) / 2, WIDTH - (left + right) / 2), 2)
        drawing = Drawing(WIDTH, bottom + 28 + LINE_HEIGHT * len(title))

        def x(place: float) -> float:
            return left + (right - left) * min(max(place, 0), 100) / 100

        drawing.text((WIDTH - 2, 10), self.heading, "end", bold=True)
        for place, label in _thinned(self.axis, right - left):
            drawing.line((x(place), top), (x(place), bottom + 4), RULE)
            drawing.text((x(place), bottom + 14), label, "middle")
        drawing.line((left, bottom), (right, bottom), GREY)
        _paragraph(drawing, ((left + right) / 2, bottom + 32), title)
        y: float = top
        for each in estimates:
            middle, lines = y + _height(each) / 2, _label(each)
            for number, line in enumerate(lines):
                at = 2 + _INDENT * (each.style == "level"), y + 10 + LINE_HEIGHT * number
                drawing.text(at, line, bold=each.style in ("total", "heading"))
            drawing.text((WIDTH - 2, middle), each.text, "end", bold=each.style == "total")
            if each.figure is not None and self.has_bars:
                length = x(self.axis.at(each.figure)) - left
                drawing.box((left, middle - 7), length, 14, fill=PALE, stroke=BLUE)
            for end in each.ends or ():
                _cap(drawing, (x(self.axis.at(end)), middle), self.axis.at(end))
            if each.ends:
                start, end = (x(self.axis.at(end)) for end in each.ends)
                drawing.line((start, middle), (end, middle))
            if each.figure is not None and not self.has_bars:
                _mark(drawing, (x(self.axis.at(each.figure)), middle), each, self.axis)
            y += _height(each)
        if self.reference is not None:
            at_reference = x(self.axis.at(self.reference))
            drawing.line((at_reference, top), (at_reference, bottom), GREY, dashed=True)
        return drawing


def _thinned(axis: Axis | RatioAxis, room: float) -> Iterator[tuple[float, str]]:
    """Its ticks, without each label that would run into the one before."""
    taken = -math.inf
    for place, label in axis.ticks:
        middle, half = room * place / 100, width_of(label) / 2
        if middle - half >= taken:
            taken = middle + half + 2
            yield place, label


def _label(estimate: Estimate) -> list[str]:
    return wrap(estimate.label, _MOST_LABEL)


def _height(estimate: Estimate) -> int:
    return 4 + LINE_HEIGHT * len(_label(estimate))


def _cap(drawing: Drawing, at: Point, place: float) -> None:
    """An arrow where the interval runs off the axis."""
    x, y = at
    if 0 <= place <= 100:
        drawing.line((x, y - 3), (x, y + 3))
    else:
        drawing.polygon((x + (6 if place > 0 else -6), y), (x, y - 4), (x, y + 4))


def _mark(drawing: Drawing, at: Point, estimate: Estimate, axis: Axis | RatioAxis) -> None:
    x, y = at
    if estimate.figure is None or not 0 <= axis.at(estimate.figure) <= 100:
        return
    if estimate.style == "total":
        drawing.polygon((x - 7, y), (x, y - 6), (x + 7, y), (x, y + 6), fill=BLUE)
    else:
        drawing.dot(at)


def _paragraph(drawing: Drawing, at: Point, lines: Sequence[str], *, bold: bool = False) -> None:
    for number, line in enumerate(lines):
        drawing.text((at[0], at[1] + LINE_HEIGHT * number), line, "middle", bold=bold)


def calibration_plot(curves: Sequence[Curve], *, is_risk: bool) -> Drawing:
    """Both axes have one range, so that the diagonal is where predictions come true."""
    across, unit = min(len(curves), 3), 100 if is_risk else 1
    side = {1: 260, 2: 230, 3: 136}[across]
    frames = []
    for curve in curves:
        figures = [
            unit * figure
            for point in curve.points
            for figure in (point.predicted, point.observed, *(point.interval or ()))
        ]
        axis = Axis.over([0, *figures], least_step=0.1) if is_risk else Axis.over(figures, 1e-12)
        what = (curve.quantity if across == 1 else "") + " (%)" * is_risk
        frames.append(
            _Frame(axis, axis, f"Predicted {what.strip()}", f"Observed {what.strip()}", side, side)
        )
    width, height = (max(frame.size[at] for frame in frames) for at in (0, 1))
    headings = [wrap(sentence(each.quantity), side + 28) if across > 1 else [] for each in curves]
    above = LINE_HEIGHT * max(map(len, headings))
    height += above
    drawing = Drawing(across * width, math.ceil(len(frames) / across) * height)
    for number, (curve, frame) in enumerate(zip(curves, frames, strict=True)):
        x, y = number % across * width, number // across * height
        _paragraph(drawing, (x + frame.size[0] - 14 - side / 2, y + 7), headings[number], bold=True)
        place = frame.draw(drawing, (x, y + above))
        low, high = frame.up.low, frame.up.high
        drawing.line(place(low, low), place(high, high), GREY, dashed=True)
        drawing.curve(place(unit * each.predicted, unit * each.observed) for each in curve.points)
        for point in curve.points:
            if point.interval:
                start, end = (place(unit * point.predicted, unit * e) for e in point.interval)
                drawing.line(start, end)
            drawing.dot(place(unit * point.predicted, unit * point.observed))
    return drawing


def rounds_plot(points: Sequence[Point], title: str) -> Drawing:
    rounds = Axis.over([0, points[-1][0]], least_step=1)
    figures = [score for _, score in points]
    scores = Axis.over(figures, least_step=max(map(abs, figures)) / 200 or 1)
    frame = _Frame(rounds, scores, "Round", title, 440, 150)
    drawing = Drawing(*frame.size)
    place = frame.draw(drawing, (0, 0))
    drawing.curve(place(*point) for point in points)
    drawing.dot(place(*points[-1]))
    return drawing


@dataclass(frozen=True)
class _Frame:
    """Two axes with their titles, around an area of this width and height."""

    across: Axis
    up: Axis
    title_below: str
    title_beside: str
    width: int
    height: int

    @property
    def size(self) -> tuple[int, int]:
        below = LINE_HEIGHT * len(wrap(self.title_below, self.width + 30))
        return self._margin + self.width + 14, self.height + 44 + below

    @property
    def _margin(self) -> int:
        labels = max(width_of(label) for _, label in self.up.ticks)
        return 14 + LINE_HEIGHT * len(wrap(self.title_beside, self.height + 16)) + round(labels)

    def draw(self, drawing: Drawing, corner: Point) -> Callable[[float, float], Point]:
        """Returns what gives the place of two figures."""
        left, top = corner[0] + self._margin, corner[1] + 10
        right, bottom = left + self.width, top + self.height
        for at, label in _thinned(self.across, self.width):
            x = left + self.width * at / 100
            drawing.line((x, top), (x, bottom + 4), RULE)
            drawing.text((x, bottom + 14), label, "middle")
        for at, label in self.up.ticks:
            y = bottom - self.height * at / 100
            drawing.line((left - 4, y), (right, y), RULE)
            drawing.text((left - 8, y), label, "end")
        drawing.line((left, bottom), (right, bottom), GREY)
        drawing.line((left, bottom), (left, top), GREY)
        below = wrap(self.title_below, self.width + 30)
        _paragraph(drawing, ((left + right) / 2, bottom + 32), below)
        for number, line in enumerate(wrap(self.title_beside, self.height + 16)):
            middle = corner[0] + 9 + LINE_HEIGHT * number, (top + bottom) / 2
            drawing.text(middle, line, "middle", upright=True)
        return lambda x, y: (
            left + self.width * self.across.at(x) / 100,
            bottom - self.height * self.up.at(y) / 100,
        )


Box = Sequence[str]
"""A heading, and the lines under it."""


def flow_chart(source: Box, left_out: Box, training: Box, test: Box, test_source: Box) -> Drawing:
    """From the records down to the two sets of patients. An empty box is not drawn.

    The test patients come from `test_source`, or else from the same records.
    """
    width, first, second = 270, 20, 370
    stem, other_stem = first + 60, second + width / 2
    aside = 130, 300

    def lines(box: Box, room: float) -> list[tuple[str, bool]]:
        return [(line, not at) for at, text in enumerate(box) for line in wrap(text, room - 30)]

    def height(room: float, *boxes: Box) -> int:
        return 14 + LINE_HEIGHT * max(len(lines(box, room)) for box in boxes)

    def draw(box: Box, x: float, y: float, room: float, tall: int) -> None:
        if box:
            drawing.box((x, y), room, tall, fill="white", stroke=GREY)
        for number, (line, is_heading) in enumerate(lines(box, room)):
            drawing.text((x + 10, y + 14 + LINE_HEIGHT * number), line, bold=is_heading)

    def arrow_down(x: float, start: float) -> None:
        drawing.line((x, start), (x, last - 6), GREY)
        drawing.polygon((x - 4, last - 7), (x + 4, last - 7), (x, last), fill=GREY)

    under = 1 + height(width, source, test_source)
    fork = under + 14 + (height(aside[1], left_out) + 12 if left_out else 0)
    last = fork + 20
    drawing = Drawing(WIDTH, last + height(width, training, test) + 2)
    draw(source, first, 1, width, under - 1)
    draw(test_source, second, 1, width, under - 1)
    arrow_down(stem, under)
    if left_out:
        tall = height(aside[1], left_out)
        draw(left_out, aside[0], under + 12, aside[1], tall)
        drawing.line((stem, under + 12 + tall / 2), (aside[0], under + 12 + tall / 2), GREY)
    if test:
        arrow_down(other_stem, under if test_source else fork)
    if test and not test_source:
        drawing.line((stem, fork), (other_stem, fork), GREY)
    draw(training, first, last, width, height(width, training, test))
    draw(test, second, last, width, height(width, training, test))
    return drawing
