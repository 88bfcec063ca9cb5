"""The `LayerGraph` of a linear model, number by number.

Hidden layers are left out. Each weight takes two steps here, so the default `mlp` would take some 100,000.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from shardline.models.layer_graph import LayerGraph
from shardline.tensors import expr, scalars
from shardline.tensors.expr import Expr

_OPS: dict[str, Callable[..., Any]] = {
    "lookup": scalars.gather,
    "concat": lambda *parts: np.concatenate(parts, axis=-1),
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "clip": lambda x, bounds: scalars.each(expr.clip, x, *bounds),
    "sum": lambda x: np.array([[scalars.total(column) for column in x[0].T]]),
    "linear": lambda x, weight: scalars.matmul(x, weight.T),
    "exp": lambda x: scalars.each(expr.exp, x),
    "sigmoid": lambda x: scalars.each(scalars.sigmoid, x),
    "softmax": lambda x: np.array([scalars.softmax(x[0])]),
}


def scores(graph: LayerGraph, features: list[list[Expr]]) -> list[Expr]:
    """Each value on the way is an object array of expressions, shaped like a batch of one row."""
    values = dict(graph.constants)
    for input, cells in zip(graph.inputs, features, strict=True):
        values[input.name] = np.array([cells])
    for step in graph.steps:
        values[step.name] = _OPS[step.op](*(values[name] for name in step.operands))
    return list(values[graph.steps[-1].name].flat)
