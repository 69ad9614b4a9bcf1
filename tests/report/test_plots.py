"""A figure that is read off a plot with a ruler is the one that was given."""

import math
import random
from itertools import pairwise
from xml.etree import ElementTree

import pytest

from safe_tui.homes.performance import Curve
from safe_tui.outcomes.performance import Bin
from safe_tui.report.charts import Axis, RatioAxis
from safe_tui.report.drawing import width_of, wrap
from safe_tui.report.plots import WIDTH, Estimate, EstimatePlot, calibration_plot
from tests.report.reading import shapes


def ruler(svg, attribute="x", anchor="middle", scale=float):
    """From a place to a figure, by the outermost labels of the axis."""
    ticks = [
        (float(each.get(attribute)), scale(float(each.text.replace(",", ""))))
        for each in shapes(svg, "text")
        if each.get("text-anchor") == anchor and each.text.strip("-0123456789.,") == ""
    ]
    (start, low), *_, (end, high) = ticks
    return lambda place: low + (float(place) - start) * (high - low) / (end - start)


def forest(estimates):
    axis = RatioAxis.over(end for each in estimates for end in each.ends)
    panels = EstimatePlot(estimates, axis, "Odds ratio", "OR", reference=1).panels()
    return [panel.to_svg("A forest") for panel in panels]


@pytest.mark.parametrize("seed", range(20))
def test_a_forest_puts_each_ratio_and_its_interval_on_a_logarithmic_axis(seed):
    rng = random.Random(seed)
    spread = rng.choice([0.01, 0.2, 1, 4])
    logs = [(rng.uniform(-spread, spread), rng.uniform(0.1, 1) * spread) for _ in range(5)]
    (svg,) = forest(
        [Estimate("x", math.exp(b), (math.exp(b - e), math.exp(b + e))) for b, e in logs]
    )
    read = ruler(svg, scale=math.log)
    for (b, e), dot in zip(logs, shapes(svg, "circle"), strict=True):
        (line,) = (n for n in shapes(svg, "line") if n.get("y1") == n.get("y2") == dot.get("cy"))
        found = read(line.get("x1")), read(dot.get("cx")), read(line.get("x2"))
        assert found == pytest.approx((b - e, b, b + e), abs=0.005)
    (no_effect,) = (line for line in shapes(svg, "line") if line.get("stroke-dasharray"))
    assert read(no_effect.get("x1")) == pytest.approx(0, abs=0.005)


def test_what_lies_off_the_axis_gets_an_arrow_and_no_false_point():
    (svg,) = forest([Estimate("a", 1e9, (1e2, 1e300)), Estimate("b", 1e-3, (0.0, 5))])
    assert (len(shapes(svg, "polygon")), len(shapes(svg, "circle"))) == (2, 1)


def test_a_bar_is_as_long_as_its_share():
    shares = [Estimate("a", 61.5, (50, 70)), Estimate("b", 38.5, (30, 50)), Estimate("c", 0.0)]
    (panel,) = EstimatePlot(shares, Axis.over([0, 70]), "Share", "%", has_bars=True).panels()
    read, (_, *bars) = ruler(svg := panel.to_svg("Shares")), shapes(svg, "rect")
    assert [read(bar.get("x")) for bar in bars] == pytest.approx([0] * 3, abs=0.05)
    ends = [read(float(bar.get("x")) + float(bar.get("width"))) for bar in bars]
    assert ends == pytest.approx([61.5, 38.5, 0], abs=0.05)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
def test_differences_in_any_unit_keep_their_place_and_their_labels_apart(unit):
    estimate = Estimate("x", 3 * unit, (-unit, 7 * unit), "3")
    axis = Axis.over(estimate.ends, least_step=1e-12)
    svg = EstimatePlot([estimate], axis, "Difference", "CI").panels()[0].to_svg("A forest")
    assert ruler(svg)(shapes(svg, "circle")[0].get("cx")) == pytest.approx(3 * unit, rel=1e-3)
    ticks = [each for each in shapes(svg, "text") if each.get("text-anchor") == "middle"][:-1]
    for left, right in pairwise(ticks):
        assert float(right.get("x")) - float(left.get("x")) > width_of(left.text + right.text) / 2


def test_a_long_forest_goes_on_over_pages_with_one_axis():
    panels = forest([Estimate(f"term {n}", n, (n / 2, 2 * n)) for n in range(1, 101)])
    assert sum(len(shapes(svg, "circle")) for svg in panels) == 100
    assert max(int(ElementTree.fromstring(svg).get("height")) for svg in panels) < 900
    assert len({ruler(svg)(WIDTH / 2) for svg in panels}) == 1


def test_calibration_has_the_prediction_across_and_the_truth_up():
    points = Bin(rows=50, predicted=0.1, observed=0.3), Bin(rows=50, predicted=0.7, observed=0.5)
    svg = calibration_plot([Curve("risk", points)], is_risk=True).to_svg("Calibration")
    across, up = ruler(svg), ruler(svg, "y", "end")
    found = [(across(d.get("cx")), up(float(d.get("cy")) + 4)) for d in shapes(svg, "circle")]
    assert [round(each) for point in found for each in point] == [10, 30, 70, 50]


@pytest.mark.parametrize("label", ["", " ", "x", "W" * 200, "病院" * 60, "St Mary's, Leeds " * 9])
def test_a_label_is_wrapped_to_its_room_and_marked_where_it_is_cut(label):
    lines = wrap(label, 230)
    assert 1 <= len(lines) <= 3 and max(map(width_of, lines)) <= 230 + width_of("…")
    assert lines[-1].endswith("…") == (len(label) > 100)


@pytest.mark.parametrize("figures", [(0, 0), (0.5, 0.5), (-0.03, 0.21), (0.951, 0.998), (0, 500)])
def test_an_axis_covers_its_figures_with_a_few_distinct_ticks(figures):
    axis = Axis.over(figures)
    assert all(0 <= axis.at(figure) <= 100 for figure in figures)
    assert 2 <= len({label for _, label in axis.ticks}) == len(axis.ticks) <= 8
