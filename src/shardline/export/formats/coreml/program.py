"""A `LayerGraph` in MIL, the language of Core ML's programs."""

import json
from typing import Any

import coremltools as ct
import numpy as np
from coremltools.converters.mil import Builder
from coremltools.converters.mil.mil import Function, Program

from shardline.export.base import name_of_scores
from shardline.models.layer_graph import LayerGraph, Step
from shardline.tasks.base import task_of
from shardline.tasks.label import Label
from shardline.version import __version__

MOST_ROWS = 1024
"""In one call. Core ML needs a bound."""
TARGET = ct.target.iOS15

_UNARY_OPS = {"exp", "sqrt", "tanh", "relu", "sigmoid", "silu"}  # MIL has the same names for them.
_ARITHMETIC_OPS = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "real_div"}

Var = Any
mb: Any = Builder  # It gets a method for each operation only at run time.


def convert(graph: LayerGraph, label: Label) -> Any:
    """The `MLModel`, whose one output holds the scores."""
    task = task_of(label)
    rows = ct.RangeDim(1, MOST_ROWS, default=1)
    inputs = []
    for input in graph.inputs:
        inputs.append(ct.TensorType(input.name, (rows, input.width), np.dtype(input.dtype).type))
    output = name_of_scores(task, [input.name for input in graph.inputs])
    model = ct.convert(
        _program(graph, inputs, output),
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
    x = operands[0]
    if step.op in _UNARY_OPS:
        return getattr(mb, step.op)(x=x)
    if step.op in _ARITHMETIC_OPS:
        return getattr(mb, _ARITHMETIC_OPS[step.op])(x=x, y=operands[1])

    match step.op:
        case "lookup":
            return mb.gather(x=operands[1], indices=x, axis=0)
        case "concat":
            return mb.concat(values=operands, axis=-1)
        case "reshape":
            return mb.reshape(x=x, shape=[-1, *step.shape])
        case "clip":
            lowest, highest = operands[1]
            return mb.clip(x=x, alpha=lowest, beta=highest)
        case "sum":
            return mb.reduce_sum(x=x, axes=[1])
        case "linear":
            return mb.linear(x=x, weight=operands[1])
        case "parallel_linear":
            by_layer = mb.transpose(x=x, perm=[1, 0, 2])
            products = mb.matmul(x=by_layer, y=operands[1], transpose_y=True)
            return mb.transpose(x=products, perm=[1, 0, 2])
        case "softmax":
            return mb.softmax(x=x, axis=-1)
        case "sort":
            values, _ = mb.topk(x=x, k=step.shape[-1], axis=-1, ascending=True)
            return values
    raise NotImplementedError(f"no operation of MIL is known for {step.op}")
