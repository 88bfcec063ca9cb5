"""A `LayerGraph` in MIL, the language of Core ML's programs."""

import json
from collections.abc import Callable
from typing import Any

import coremltools as ct
import numpy as np
from coremltools.converters.mil import Builder
from coremltools.converters.mil.mil import Function, Program

from shardline.models.layer_graph import LayerGraph, Step
from shardline.tasks.base import task_of
from shardline.tasks.label import Label
from shardline.tensors.backends.arrow import Array
from shardline.version import __version__

MOST_ROWS = 1024
"""In one call. Core ML needs a bound."""
TARGET = ct.target.iOS15

Var = Any
mb: Any = Builder  # It gets a method for each operation only at run time.


def convert(graph: LayerGraph, label: Label) -> Any:
    """The `MLModel`, whose one output holds the scores."""
    task = task_of(label)
    rows = ct.RangeDim(1, MOST_ROWS, default=1)
    inputs = []
    for input in graph.inputs:
        inputs.append(ct.TensorType(input.name, (rows, input.width), np.dtype(input.dtype).type))
    model = ct.convert(
        _program(graph, inputs, task.scores_name),
        source="milinternal",
        inputs=inputs,
        minimum_deployment_target=TARGET,
        compute_precision=ct.precision.FLOAT32,  # The default is float16, which a raw number may not fit in.
        skip_model_load=True,
    )
    metadata = {
        "version": __version__,
        "label.task": label.task,
        "label.mean": repr(label.mean),
        "label.std": repr(label.std),
        "label.names": json.dumps(task.prediction_names),
    }
    model.user_defined_metadata.update({f"shardline.{key}": value for key, value in metadata.items()})
    return model


def _program(graph: LayerGraph, inputs: list[Any], output: str) -> Program:
    placeholders = {input.name: mb.placeholder(input.shape.symbolic_shape, input.dtype) for input in inputs}
    with Function(placeholders, opset_version=TARGET) as function:
        values = graph.constants | dict(function.inputs)
        for step in graph.steps:
            values[step.name] = _add_step(step, [values[name] for name in step.operands])
        function.set_outputs([mb.identity(x=values[graph.steps[-1].name], name=output)])
    program = Program()
    program.add_function("main", function)
    return program


def _add_step(step: Step, operands: list[Var]) -> Var:
    if step.op == "reshape":
        return mb.reshape(x=operands[0], shape=[-1, *step.shape])
    return _OPS[step.op](*operands)


def _concat(*parts: Var) -> Var:
    return mb.concat(values=parts, axis=-1)


def _parallel_linear(x: Var, weight: Array) -> Var:
    by_layer = mb.transpose(x=x, perm=[1, 0, 2])
    products = mb.matmul(x=by_layer, y=weight, transpose_y=True)
    return mb.transpose(x=products, perm=[1, 0, 2])


def _sort(x: Var) -> Var:
    values, _ = mb.topk(x=x, k=x.shape[-1], axis=-1, ascending=True)
    return values


_OPS: dict[str, Callable[..., Var]] = {
    "lookup": lambda ids, table: mb.gather(x=table, indices=ids, axis=0),
    "concat": _concat,
    "add": lambda x, y: mb.add(x=x, y=y),
    "subtract": lambda x, y: mb.sub(x=x, y=y),
    "multiply": lambda x, y: mb.mul(x=x, y=y),
    "divide": lambda x, y: mb.real_div(x=x, y=y),
    "clip": lambda x, bounds: mb.clip(x=x, alpha=bounds[0], beta=bounds[1]),
    "sum": lambda x: mb.reduce_sum(x=x, axes=[1]),
    "linear": lambda x, weight: mb.linear(x=x, weight=weight),
    "parallel_linear": _parallel_linear,
    "exp": lambda x: mb.exp(x=x),
    "sqrt": lambda x: mb.sqrt(x=x),
    "tanh": lambda x: mb.tanh(x=x),
    "relu": lambda x: mb.relu(x=x),
    "sigmoid": lambda x: mb.sigmoid(x=x),
    "silu": lambda x: mb.silu(x=x),
    "softmax": lambda x: mb.softmax(x=x, axis=-1),
    "sort": _sort,
}
