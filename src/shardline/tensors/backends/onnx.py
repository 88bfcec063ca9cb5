"""The primitives as standard ONNX operators."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, compose, helper, load_model_from_string, numpy_helper

from shardline.tensors.backends.onnx_words import Splitter
from shardline.tensors.expr import Expr, evaluate
from shardline.tensors.words import Cut

OPSETS = (helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 2))
IR_VERSION = 8
# StringSplit and StringConcat came with these. Opset 20 only widens the operators of 18, but for DFT and GridSample.
_TEXT_OPSETS = (helper.make_opsetid("", 20), *OPSETS[1:])
_TEXT_IR_VERSION = 9

Name = str


def model_of(graph: GraphProto, **fields: Any) -> ModelProto:
    """A model with the oldest opsets that its operators allow, so that as many runtimes as can be will load it."""
    if any(node.op_type == "StringSplit" for node in graph.node):
        return helper.make_model(graph, opset_imports=_TEXT_OPSETS, ir_version=_TEXT_IR_VERSION, **fields)
    return helper.make_model(graph, opset_imports=OPSETS, ir_version=IR_VERSION, **fields)


def _operator(kind: str) -> Callable[..., Name]:
    """A method of `Builder` for a primitive that is one ONNX operator."""
    return lambda self, *inputs: self.node(kind, *inputs)


class Builder:
    """Collects the nodes of a graph. A value is the name of a tensor."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.initializers: list[TensorProto] = []

    def build(self, outputs: Sequence[Expr]) -> list[Name]:
        """Add the nodes that compute the outputs. Each feed is the graph's input of the same name."""
        return list(evaluate(outputs, self, lambda name: name))

    def node(self, kind: str, *inputs: Name, output: Name | None = None, **attributes: Any) -> Name:
        """Add one operator, and return its output."""
        name = f"features/{kind}_{len(self.nodes)}"
        output = output or name
        self.nodes.append(helper.make_node(kind, inputs, [output], name, **attributes))
        return output

    def node_of_several(self, kind: str, *inputs: Name, outputs: int, **attributes: Any) -> list[Name]:
        """Add an operator that has this many outputs, and return them."""
        name = f"features/{kind}_{len(self.nodes)}"
        names = [f"{name}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(kind, inputs, names, name, **attributes))
        return names

    def tensor(self, value: Any) -> Name:
        """Add a constant."""
        name = f"features/constant_{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    # The primitives

    add = _operator("Add")
    subtract = _operator("Sub")
    multiply = _operator("Mul")
    divide = _operator("Div")
    less = _operator("Less")
    equal = _operator("Equal")
    absolute = _operator("Abs")
    floor = _operator("Floor")
    sin = _operator("Sin")
    exp = _operator("Exp")
    sqrt = _operator("Sqrt")
    maximum = _operator("Max")
    where = _operator("Where")

    def constant(self, value: float | np.ndarray) -> Name:
        return self.tensor(np.asarray(value, np.float64))

    def is_nan(self, x: Name) -> Name:
        return self.node("Not", self.equal(x, x))  # Older runtimes have IsNaN for float32 alone.

    def clip(self, x: Name, low: Name, high: Name) -> Name:
        return self.where(self.less(x, low), low, self.where(self.less(high, x), high, x))

    def log1p(self, x: Name) -> Name:
        # ONNX has only Log. Scaling by x / ((1 + x) - 1) gives back the digits that 1 + x rounds away.
        unit = self.constant(1)
        rounded = self.add(unit, x)
        logarithm = self.node("Log", rounded)
        correction = self.divide(x, self.subtract(rounded, unit))
        corrected = self.multiply(logarithm, correction)
        return self.where(self.equal(rounded, unit), x, corrected)

    def cast(self, x: Name, to: str) -> Name:
        return self.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(to)))

    def parse_number(self, text: Name) -> Name:
        return self.cast(text, "float64")

    def fill_text(self, text: Name, value: str) -> Name:
        empty = self.cast(self.lookup(text, pa.array([""]), np.array([1]), 0), "bool")
        return self.where(empty, self.tensor(np.array(value, object)), text)

    def split_words(self, text: Name, cuts: Sequence[Cut], length: int) -> Name:
        return Splitter(self, length).split(text, cuts)

    def lookup(self, x: Name, keys: pa.Array, ids: Any, default: int) -> Name:
        keys_attribute = "keys_strings" if pa.types.is_string(keys.type) else "keys_int64s"
        table = {keys_attribute: keys.to_pylist(), "values_int64s": ids.tolist(), "default_int64": default}
        return self.node("LabelEncoder", x, domain="ai.onnx.ml", **table)

    def search_sorted(self, x: Name, edges: Any) -> Name:
        edge_is_above = self.less(self._with_last_axis(x), self.tensor(edges))
        edge_is_reached = self.cast(self.node("Not", edge_is_above), "int64")
        # A product with ones sums the last axis. ReduceSum would too, but not for no rows in ONNX Runtime 1.20.
        ones = self.tensor(np.ones((len(edges), 1), np.int64))
        count = self.node("MatMul", edge_is_reached, ones)
        return self.node("Squeeze", count, self.tensor([-1]))

    def gather(self, ids: Name, table: Any) -> Name:
        return self.node("Gather", self.tensor(table), ids, axis=0)

    def sum_rows(self, ids: Name, table: Any) -> Name:
        cells = self.node("NonZero", ids)
        present = self.node("GatherND", ids, self.node("Transpose", cells))
        addends = self.cast(self.node("Gather", self.tensor(table), present, axis=0), "float64")
        rows = self._with_last_axis(self.node("Gather", cells, self.tensor(0)))
        targets = self.node("Expand", rows, self.node("Shape", addends))
        shape = self.node("Concat", self.node("Shape", ids, end=1), self.tensor([table.shape[1]]), axis=0)
        zeros = self.node("Expand", self.constant(0), shape)
        return self.node("ScatterElements", zeros, targets, addends, reduction="add")

    def affine(self, x: Name, weights: Any, bias: Any) -> Name:
        return self.add(self.node("MatMul", x, self.tensor(weights)), self.tensor(bias))

    def stack(self, *columns: Name) -> Name:
        return self.node("Concat", *map(self._with_last_axis, columns), axis=-1)

    def concatenate(self, *parts: Name) -> Name:
        return self.node("Concat", *parts, axis=-1)

    def take_columns(self, x: Name, places: Any) -> Name:
        return self.node("Gather", x, self.tensor(places), axis=1)

    def one_hot(self, ids: Name, size: int, skip: int | None) -> Name:
        choices = np.arange(size, dtype=np.int64)
        choices[choices == skip] = -1
        hot = self.cast(self.equal(self._with_last_axis(ids), self.tensor(choices)), "float64")
        return hot if skip is None else self.node("ReduceMax", hot, self.tensor([1]), keepdims=0)

    def run_module(self, *args: Name, module: Any) -> list[Name]:
        return self.splice(load_model_from_string(module.onnx).graph, "module", args)

    def output(self, outputs: list[Name], index: int) -> Name:
        return outputs[index]

    # The primitives of `tensors.stacking`

    def stack_columns(self, *columns: Name) -> Name:
        return self.node("Concat", *(self.node("Unsqueeze", column, self._first_axis) for column in columns), axis=0)

    def pick_columns(self, matrix: Name, places: Any) -> Name:
        return self.node("Gather", matrix, self.tensor(places), axis=0)

    def split_columns(self, matrix: Name, count: int) -> list[Name]:
        return self.node_of_several("Split", matrix, outputs=count, axis=0, num_outputs=count)

    def column_of(self, parts: list[Name], index: int) -> Name:
        return self.node("Squeeze", parts[index], self._first_axis)

    def lookup_each(self, *columns: Name, lookups: Sequence[Mapping[str, Any]]) -> list[Name]:
        return [self.lookup(column, **attrs) for column, attrs in zip(columns, lookups, strict=True)]

    # Graphs within graphs

    def to_subgraph(self, name: str, inputs: Sequence[Name], output: Name) -> GraphProto:
        """All nodes so far, as a graph for `splice`. That reads no types, so none are declared."""
        declared_inputs = [helper.make_tensor_value_info(input, TensorProto.UNDEFINED, None) for input in inputs]
        declared_output = helper.make_tensor_value_info(output, TensorProto.UNDEFINED, None)
        return helper.make_graph(self.nodes, name, declared_inputs, [declared_output], self.initializers)

    def splice(self, graph: GraphProto, name: str, args: Sequence[Name]) -> list[Name]:
        """Add a whole graph, whose inputs are feature_0, feature_1, ..., and return its outputs."""
        graph = compose.add_prefix_graph(graph, f"{name}/")
        for index, arg in enumerate(args):
            self.node("Identity", arg, output=f"{name}/feature_{index}")
        self.nodes += graph.node
        self.initializers += graph.initializer
        return [output.name for output in graph.output]

    @cached_property
    def _first_axis(self) -> Name:
        return self.tensor([0])

    def _with_last_axis(self, x: Name) -> Name:
        return self.node("Unsqueeze", x, self.tensor([-1]))
