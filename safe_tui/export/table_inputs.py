"""The part of a graph that takes a table's own columns. It repeats `data.tables.load`."""

from typing import Any, NamedTuple

import numpy as np

from safe_tui.data.tables.findings import CLIP
from safe_tui.export.columns import missing_codes, place_of_unlisted, spellings
from safe_tui.export.graph import DOUBLE, FLOAT, ML, STRING, Graph
from safe_tui.study.schema import MAX_MAGNITUDE, CategoryFeature, NumberFeature, TableSchema


class Encoded(NamedTuple):
    """Values of a graph, for one column or for all."""

    inputs: str
    missing: str
    doubtful: str
    """A number outside its range, or a category that is not listed."""


def encode_table(graph: Graph, schema: TableSchema) -> Encoded:
    """`missing` and `doubtful` count each row's cells."""
    columns = [
        _number(graph, each, clip=schema.clip)
        if isinstance(each, NumberFeature)
        else _category(graph, each)
        for each in schema.features
    ]
    parts, missing, doubtful = zip(*columns, strict=True)
    inputs = graph.add("Concat", *parts, axis=1)
    if schema.clip:  # such inputs are held in single precision
        inputs = graph.cast(graph.cast(inputs, FLOAT), DOUBLE)
    return Encoded(inputs, graph.count_true(missing), graph.count_true(doubtful))


def describe_table(schema: TableSchema) -> dict[str, Any]:
    return {
        "inputs": (
            "One for each column, under its name, with a value for each row. A number is a float64 "
            "in the column's own unit, or NaN if it is missing. A category is a string, which is "
            "empty if it is missing. The graph does all scaling and coding."
        ),
        "columns": [each.model_dump(exclude_none=True) for each in schema.features],
        "incomplete_rows": (
            "A row that lacks a value gives NaN."
            if schema.takes_complete_cases
            else "The model has learnt what a missing value means."
        ),
    }


def _number(graph: Graph, feature: NumberFeature, *, clip: bool) -> Encoded:
    values = graph.add("Unsqueeze", graph.input(feature.name, DOUBLE), [1])
    codes = (graph.add("Equal", values, code) for code in missing_codes(feature))
    blank = graph.any_of([graph.add("IsNaN", values), *codes])
    low, high = feature.range or (-MAX_MAGNITUDE, MAX_MAGNITUDE)
    outside = graph.any_of([graph.add("Less", values, low), graph.add("Greater", values, high)])
    missing = graph.any_of([blank, outside])
    scaled = graph.add("Div", graph.add("Sub", values, feature.centre), feature.scale)
    if clip:
        scaled = graph.add("Clip", scaled, -CLIP, CLIP)
    parts = graph.add("Where", missing, 0.0, scaled), graph.cast(missing, DOUBLE)
    doubtful = graph.add("And", outside, graph.add("Not", blank))
    return Encoded(graph.add("Concat", *parts, axis=1), missing, doubtful)


def _category(graph: Graph, feature: CategoryFeature) -> Encoded:
    known = spellings(feature)
    found = graph.add(
        "LabelEncoder",
        graph.input(feature.name, STRING),
        domain=ML,
        keys_strings=[*known],
        values_int64s=[*known.values()],
        default_int64=-1,
    )
    found = graph.add("Unsqueeze", found, [1])
    unlisted = graph.add("Equal", found, -1)
    place = graph.add("Where", unlisted, place_of_unlisted(feature), found)
    flags = graph.cast(graph.add("Equal", place, np.arange(feature.width)), DOUBLE)
    return Encoded(flags, graph.add("Equal", place, feature.width - 1), unlisted)
