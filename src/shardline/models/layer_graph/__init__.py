"""A trained built-in network as a list of simple steps, whichever framework trained it.

`in_onnx.py` and `in_scalars.py` translate the steps, and so do the formats `coreml` and `gguf`.

Every value has the rows as its first axis, and one or two more axes. A step's first operand is such a value.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from shardline.tensors.backends.arrow import Array

# GGUF files hold these names, and docs/reference/export-formats.md defines them.
# `reshape` is the one more that there is.
_OPS: dict[str, Callable[..., Array]] = {
    "lookup": lambda ids, table: table[ids],
    "concat": lambda *parts: np.concatenate(parts, axis=-1),
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "clip": lambda x, bounds: np.clip(x, *bounds),
    "sum": lambda x: x.sum(axis=1),
    "linear": lambda x, weight: x @ weight.T,
    "parallel_linear": lambda x, weight: np.einsum("rgi,goi->rgo", x, weight, optimize=True),
    "exp": np.exp,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": expit,
    "silu": lambda x: x * expit(x),
    "softmax": lambda x: softmax(x, axis=-1),
    "sort": np.sort,
}


class GraphInput(NamedTuple):
    """A feature, flattened to `[rows, width]`."""

    name: str
    dtype: Literal["float32", "int32"]
    width: int


class Step(NamedTuple):
    name: str
    op: str
    operands: tuple[str, ...]
    """The names of inputs, constants and earlier steps."""
    shape: tuple[int, ...]
    """Of one row of its result."""


@dataclass
class LayerGraph:
    """Its last step gives the scores."""

    inputs: list[GraphInput] = field(default_factory=list)
    constants: dict[str, Array] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)

    def add_input(self, input: GraphInput) -> "Value":
        self.inputs.append(input)
        return Value(self, input.name, np.zeros((1, input.width), input.dtype))

    def run(self, features: Mapping[str, Array]) -> Array:
        """The scores of features by name, computed with NumPy."""
        values = self.constants | feeds(self.inputs, features)
        for step in self.steps:
            operands = [values[name] for name in step.operands]
            values[step.name] = _compute(step.op, operands, step.shape)
        return values[self.steps[-1].name]


def feeds(inputs: Sequence[GraphInput], features: Mapping[str, Array]) -> dict[str, Array]:
    """Features by name, in the shapes and types of these inputs."""
    return {input.name: features[input.name].reshape(-1, input.width).astype(input.dtype) for input in inputs}


@dataclass(frozen=True)
class Value:
    """An input or a step of a graph that is being built. Arithmetic on it adds steps."""

    graph: LayerGraph
    name: str
    example: Array
    """What it is for one row of zeros, which tells its shape and type."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.example.shape[1:]

    def apply(self, op: str, *others: "Value") -> "Value":
        """Add a step with this value as its first operand."""
        operands = [self, *others]
        return self._add_step(op, operands, _OPS[op](*(operand.example for operand in operands)))

    def apply_with(self, op: str, constant: Any) -> "Value":
        """Add a step whose second operand is a constant. That is float32, unless it is added to ids."""
        dtype = self.example.dtype if op == "add" else np.float32
        name = f"{self._step_name(op)}.weight"
        self.graph.constants[name] = np.ascontiguousarray(constant, dtype)
        return self.apply(op, Value(self.graph, name, self.graph.constants[name]))

    def reshape(self, *shape: int) -> "Value":
        """To this shape for each row."""
        return self._add_step("reshape", [self], self.example.reshape(1, *shape))

    def __add__(self, other: Any) -> "Value":
        return self._combine("add", other)

    def __sub__(self, other: Any) -> "Value":
        return self._combine("subtract", other)

    def __mul__(self, other: Any) -> "Value":
        return self._combine("multiply", other)

    def __truediv__(self, other: Any) -> "Value":
        return self._combine("divide", other)

    def _combine(self, op: str, other: Any) -> "Value":
        return self.apply(op, other) if isinstance(other, Value) else self.apply_with(op, other)

    def _add_step(self, op: str, operands: Sequence["Value"], example: Array) -> "Value":
        result = Value(self.graph, self._step_name(op), example)
        self.graph.steps.append(Step(result.name, op, tuple(operand.name for operand in operands), result.shape))
        return result

    def _step_name(self, op: str) -> str:
        """That of the next step. No feature's name has a dot."""
        return f"{op}.{len(self.graph.steps)}"


def _compute(op: str, operands: Sequence[Array], shape: tuple[int, ...]) -> Array:
    if op == "reshape":
        return operands[0].reshape(-1, *shape)
    return _OPS[op](*operands)
