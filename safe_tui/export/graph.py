"""Builds an ONNX graph, a node at a time."""

from collections.abc import Collection, Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import compose, helper, numpy_helper

DOUBLE, FLOAT = onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT
INTEGER, STRING = onnx.TensorProto.INT64, onnx.TensorProto.STRING
OPSET = 18
ML = "ai.onnx.ml"


class Graph:
    """A value is known by its name. Every input and output has a first axis of any length."""

    def __init__(self, columns: Collection[str] = ()) -> None:
        """No name that it makes up is among `columns`."""
        self.proto, self._columns, self._numbers = onnx.GraphProto(name="model"), columns, count()
        self._prefix = "_"
        while any(name.startswith(self._prefix) for name in columns):
            self._prefix += "_"

    def input(self, name: str, kind: int, *shape: int) -> str:
        self.proto.input.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))
        return name

    def output(self, value: str, name: str, kind: int, *shape: int) -> str:
        while name in self._columns:
            name += "_"
        self.proto.node.append(helper.make_node("Identity", [value], [name]))
        self.proto.output.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))
        return name

    def add(self, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        """An input that is no name is a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.proto.node.append(
            helper.make_node(operator, names, [new := self._name()], **attributes)
        )
        return new

    def cast(self, value: str, kind: int) -> str:
        return self.add("Cast", value, to=kind)

    def any_of(self, values: Iterable[str]) -> str:
        found, *others = values
        for each in others:
            found = self.add("Or", found, each)
        return found

    def count_true(self, columns: Sequence[str]) -> str:
        """For each row, of values of the shape (rows, 1)."""
        flags = self.cast(self.add("Concat", *columns, axis=1), INTEGER)
        return self.add("ReduceSum", flags, [1], keepdims=0)

    def include(self, other: onnx.GraphProto, value: str) -> str:
        """Run a graph of one input and one output."""
        other = compose.add_prefix_graph(other, f"{self._name()}/")
        self.proto.node.append(helper.make_node("Identity", [value], [other.input[0].name]))
        self.proto.node.extend(other.node)
        self.proto.initializer.extend(other.initializer)
        return str(other.output[0].name)

    def _constant(self, value: ArrayLike) -> str:
        self.proto.initializer.append(
            numpy_helper.from_array(np.asarray(value), new := self._name())
        )
        return new

    def _name(self) -> str:
        return f"{self._prefix}{next(self._numbers)}"
