"""A task's operations as ONNX nodes, for serving."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardline.tensors.backends.onnx import Builder, Name


@dataclass(frozen=True)
class OnnxTensor:
    """A tensor of the graph that takes arithmetic. It knows its type, since a constant must have the same."""

    builder: Builder
    name: Name
    dtype: str

    def apply(self, operator: str, *others: "Operand") -> "OnnxTensor":
        """An operator of this tensor and others of its type, whose result has that type too."""
        names = [self._like(other).name for other in others]
        return OnnxTensor(self.builder, self.builder.node(operator, self.name, *names), self.dtype)

    def _like(self, other: "Operand") -> "OnnxTensor":
        if isinstance(other, OnnxTensor):
            return other
        return OnnxTensor(self.builder, self.builder.tensor(np.array(other, self.dtype)), self.dtype)

    def __add__(self, other: "Operand") -> "OnnxTensor":
        return self.apply("Add", other)

    def __sub__(self, other: "Operand") -> "OnnxTensor":
        return self.apply("Sub", other)

    def __mul__(self, other: "Operand") -> "OnnxTensor":
        return self.apply("Mul", other)

    def __truediv__(self, other: "Operand") -> "OnnxTensor":
        return self.apply("Div", other)

    def __radd__(self, other: float) -> "OnnxTensor":
        return self._like(other) + self

    def __rsub__(self, other: float) -> "OnnxTensor":
        return self._like(other) - self

    def __rmul__(self, other: float) -> "OnnxTensor":
        return self._like(other) * self

    def __rtruediv__(self, other: float) -> "OnnxTensor":
        return self._like(other) / self

    def __neg__(self) -> "OnnxTensor":
        return self.apply("Neg")


Operand = OnnxTensor | float


@dataclass(frozen=True)
class OnnxOps:
    builder: Builder

    def cast(self, x: OnnxTensor, dtype: str) -> OnnxTensor:
        return OnnxTensor(self.builder, self.builder.cast(x.name, dtype), dtype)

    def column(self, x: OnnxTensor, index: int) -> OnnxTensor:
        name = self.builder.node("Gather", x.name, self.builder.tensor(np.int64(index)), axis=-1)
        return OnnxTensor(self.builder, name, x.dtype)

    def exp(self, x: OnnxTensor) -> OnnxTensor:
        return x.apply("Exp")

    def log(self, x: OnnxTensor) -> OnnxTensor:
        return x.apply("Log")

    def maximum(self, x: OnnxTensor, y: OnnxTensor) -> OnnxTensor:
        return x.apply("Max", y)

    def constant(self, values: Any, dtype: str) -> OnnxTensor:
        return OnnxTensor(self.builder, self.builder.tensor(np.array(values, dtype)), dtype)

    def softmax(self, x: OnnxTensor) -> OnnxTensor:
        return x.apply("Softmax")

    def row_sums(self, x: OnnxTensor) -> OnnxTensor:
        name = self.builder.node("ReduceSum", x.name, self.builder.tensor(np.array([1], np.int64)), keepdims=1)
        return OnnxTensor(self.builder, name, x.dtype)

    def at_least(self, x: OnnxTensor, limit: float) -> OnnxTensor:
        is_reached = self.builder.node("GreaterOrEqual", x.name, self.constant(limit, x.dtype).name)
        return OnnxTensor(self.builder, self.builder.cast(is_reached, "int64"), "int64")

    def argmax(self, x: OnnxTensor) -> OnnxTensor:
        return OnnxTensor(self.builder, self.builder.node("ArgMax", x.name, axis=1, keepdims=0), "int64")

    def take(self, texts: Sequence[str], places: OnnxTensor) -> OnnxTensor:
        table = self.builder.tensor(np.array(texts, object))
        return OnnxTensor(self.builder, self.builder.node("Gather", table, places.name), "string")
