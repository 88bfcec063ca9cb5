"""A `LayerGraph` in ONNX. The frameworks' converters take seconds to start, and many more for a wide table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from onnx import GraphProto

from shardline.models.layer_graph import LayerGraph, Step
from shardline.tasks.backends.onnx import OnnxTensor
from shardline.tensors.backends.onnx import Builder, Name
from shardline.training.model_spec import ModelSpec

# The steps that are one operator of their operands.
_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "exp": "Exp",
    "sqrt": "Sqrt",
    "tanh": "Tanh",
    "relu": "Relu",
    "sigmoid": "Sigmoid",
    "softmax": "Softmax",
}


def to_onnx(layers: LayerGraph, spec: ModelSpec) -> GraphProto:
    """A graph from the shards' features in order, as feature_0, feature_1, ..., to the scores."""
    builder = Builder()
    features = [OnnxTensor(builder, f"feature_{index}", field.dtype) for index, field in enumerate(spec.features)]
    named = spec.named(features)

    writer = _Writer(builder, layers)
    for field, input in zip(spec.features, layers.inputs, strict=True):
        tensor = named[field.name].name
        if input.dtype == "float32" and field.dtype != "float32":
            tensor = builder.cast(tensor, "float32")
        writer.values[input.name] = _Value(tensor, field.shape, (input.width,))
    for step in layers.steps:
        writer.add(step)
    scores = writer.tensor(layers.steps[-1].name)

    return builder.to_subgraph("network", [feature.name for feature in features], scores)


class _Value(NamedTuple):
    """An input or a step. It is reshaped only when another step needs that, which saves two nodes a category."""

    tensor: Name
    tensor_shape: tuple[int, ...]
    """Of one row of the tensor."""
    shape: tuple[int, ...]
    """Of one row in the layer graph."""


class _Writer:
    def __init__(self, builder: Builder, layers: LayerGraph) -> None:
        self._builder = builder
        self._constants = layers.constants
        self._shapes: dict[tuple[int, ...], Name] = {}
        self.values: dict[str, _Value] = {}

    def add(self, step: Step) -> None:
        first = self.values[step.operands[0]]
        if step.op == "reshape":
            value = first._replace(shape=step.shape)
        elif step.op == "lookup":
            rows = self._builder.node("Gather", self.tensor(step.operands[1]), first.tensor, axis=0)
            value = _Value(rows, (*first.tensor_shape, step.shape[-1]), step.shape)
        else:
            value = _Value(
                self._compute(step, self.tensor(step.operands[0]), step.operands[1:]), step.shape, step.shape
            )
        self.values[step.name] = value

    def tensor(self, name: str) -> Name:
        """That of an operand, in its shape."""
        if name in self._constants:
            constant = self._constants[name]
            # ONNX gets its ids as int64.
            return self._builder.tensor(constant.astype(np.int64) if constant.dtype == np.int32 else constant)
        value = self.values[name]
        if value.tensor_shape == value.shape:
            return value.tensor
        if value.shape not in self._shapes:
            self._shapes[value.shape] = self._builder.tensor([-1, *value.shape])
        return self._builder.node("Reshape", value.tensor, self._shapes[value.shape])

    def _compute(self, step: Step, x: Name, others: Sequence[str]) -> Name:
        node = self._builder.node
        constant = self._builder.tensor
        match step.op:
            case "concat":
                return node("Concat", x, *map(self.tensor, others), axis=-1)
            case "clip":
                low, high = self._constants[others[0]]
                return node("Clip", x, constant(low), constant(high))
            case "sum":
                return node("ReduceSum", x, constant([1]), keepdims=0)
            case "linear":
                return node("MatMul", x, constant(self._constants[others[0]].T))
            case "parallel_linear":
                weights = constant(self._constants[others[0]].swapaxes(1, 2))
                by_layer = node("Transpose", x, perm=[1, 0, 2])
                return node("Transpose", node("MatMul", by_layer, weights), perm=[1, 0, 2])
            case "silu":
                return node("Mul", x, node("Sigmoid", x))
            case "sort":
                values, _ = self._builder.node_of_several("TopK", x, constant([step.shape[-1]]), outputs=2, largest=0)
                return values
        return node(_OPERATORS[step.op], x, *map(self.tensor, others))
