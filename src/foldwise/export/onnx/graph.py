"""Building an ONNX graph with ordinary arithmetic."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

ML = "ai.onnx.ml"
OPSETS = {"": 18, ML: 3}
_FLOAT32_STEP = 2.0**-23


class Graph:
    """Its own names start with `prefix`, which no column's name may."""

    def __init__(self, prefix: str, numbers: Iterator[int] | None = None) -> None:
        self._prefix = prefix
        self._numbers = numbers or count()
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def fresh(self) -> "Value":
        return Value(self, f"{self._prefix}{next(self._numbers)}")

    def constant(self, content: Any) -> "Value":
        value = self.fresh()
        self.constants.append(numpy_helper.from_array(np.asarray(content), value.name))
        return value

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> "Value":
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, n_outputs: int, *inputs: Any, **attributes: Any) -> list["Value"]:
        """Inputs that are not Values become constants: Python floats double, and integers int64."""
        names = [(each if isinstance(each, Value) else self.constant(each)).name for each in inputs]
        outputs = [self.fresh() for _ in range(n_outputs)]
        self.nodes.append(helper.make_node(kind, names, [o.name for o in outputs], **attributes))
        return outputs

    def joined(self, values: Sequence["Value"], axis: int = 1) -> "Value":
        return self.op("Concat", *values, axis=axis)

    def where(self, condition: "Value", chosen: Any, otherwise: Any) -> "Value":
        return self.op("Where", condition, chosen, otherwise)

    def row_by_row(
        self, rows: "Value", body: Callable[["Graph", "Value"], "Value"], width: int
    ) -> "Value":
        """Stack the `width` numbers that `body` gives each row, so memory ignores the batch."""
        inner = Graph(self._prefix, self._numbers)
        inner.constants = self.constants  # A subgraph sees its parent's names.
        row = inner.fresh()
        result = body(inner, row)
        ends = [  # ONNX Runtime before 1.24 needs the shapes.
            [helper.make_tensor_value_info(value.name, TensorProto.DOUBLE, [size])]
            for value, size in ((row, None), (result, width))
        ]
        subgraph = helper.make_graph(inner.nodes, "row", ends[0], ends[1])
        return self.op("Scan", rows, body=subgraph, num_scan_inputs=1)


def _operator(kind: str) -> Callable[["Value", Any], "Value"]:
    return lambda value, other: value.graph.op(kind, value, other)


def _scaling(kind: str) -> Callable[["Value", Any], "Value"]:
    """ONNX Runtime drops a lone factor that is 1 in float32, so that one takes two exact steps."""

    def scaled(value: "Value", factor: Any) -> "Value":
        is_lone = not isinstance(factor, Value) and np.size(factor) == 1
        if is_lone and 0 < abs(np.ravel(factor)[0] - 1) < _FLOAT32_STEP:
            return value.apply(kind, 2 * factor).apply(kind, 0.5)
        return value.apply(kind, factor)

    return scaled


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph."""

    graph: Graph
    name: str

    __add__ = _operator("Add")
    __sub__ = _operator("Sub")
    __mul__ = _scaling("Mul")
    __truediv__ = _scaling("Div")
    __matmul__ = _operator("MatMul")
    __lt__ = _operator("Less")
    __le__ = _operator("LessOrEqual")
    __gt__ = _operator("Greater")
    __ge__ = _operator("GreaterOrEqual")
    equals = _operator("Equal")

    def apply(self, kind: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph.op(kind, self, *others, **attributes)

    def reduced(self, kind: str, axis: int = -1, *, keep: bool = True) -> "Value":
        return self.apply(f"Reduce{kind}", [axis], keepdims=int(keep))

    def take(self, positions: Any, axis: int = 1) -> "Value":
        return self.apply("Gather", positions, axis=axis)

    def clipped(self, low: float, high: float) -> "Value":
        return self.apply("Clip", float(low), float(high))

    def as_double(self) -> "Value":
        return self.apply("Cast", to=TensorProto.DOUBLE)
