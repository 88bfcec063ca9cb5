"""The layers that the built-in networks have in common, as steps of a `LayerGraph`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shardline.errors import SettingError
from shardline.models.layer_graph import GraphInput, LayerGraph, Value
from shardline.models.networks import layout
from shardline.models.networks.scaling import Scaling
from shardline.models.networks.weights import Affine, LayerWeights
from shardline.tasks.base import task_of
from shardline.tasks.label import Field
from shardline.tensors.backends.arrow import Array
from shardline.training.model_spec import ModelSpec

Inputs = Mapping[str, Value]


def inputs_of(spec: ModelSpec) -> Inputs:
    """Those of a new graph."""
    graph = LayerGraph()
    inputs = {}
    for field in spec.features:
        input = GraphInput(field.name, "float32" if field.size is None else "int32", field.width)
        inputs[field.name] = graph.add_input(input)
    return inputs


def joined(parts: Sequence[Value]) -> Value:
    return parts[0].apply("concat", *parts[1:]) if len(parts) > 1 else parts[0]


def embeddings(inputs: Inputs, spec: ModelSpec, weights: LayerWeights) -> list[Value]:
    """A matrix for each category."""
    return [_embedded(inputs[field.name], field, weights.embeddings[field.name]) for field in layout.categories(spec)]


def sum_over_list(ids: Value, field: Field, table: Array) -> Value:
    """The sum of the table's rows for those of a list's ids that are not padding."""
    without_padding = table.copy()
    without_padding[field.padding] = 0
    return ids.apply_with("lookup", without_padding).apply("sum")


def numbers(inputs: Inputs, spec: ModelSpec) -> Value:
    """All of them as one matrix."""
    return joined([inputs[field.name] for field in layout.numbers(spec)])


def standardised(values: Value, scaling: Scaling) -> Value:
    return (values - scaling.centre) / scaling.spread


def squashed(values: Value, scaling: Scaling) -> Value:
    return (standardised(values, scaling) / layout.REACH).apply("tanh") * layout.REACH


def dense(values: Value, layer: Affine) -> Value:
    return values.apply_with("linear", layer.weight) + layer.bias


def hidden_layers(values: Value, layers: Sequence[Affine], activation: str) -> Value:
    for layer in layers:
        values = dense(values, layer).apply(activation)
    return values


def finished(logits: Value, spec: ModelSpec) -> LayerGraph:
    """The graph, ending with the task's scores. Those of an ensemble's members are averaged."""
    task = task_of(spec.label)
    ops: Any = _Activations()
    try:
        scores = task.activate(ops, logits)
    except (AttributeError, TypeError) as error:
        problem = f"the task {task.name} makes its scores with an operation that only the frameworks have ({error})"
        raise SettingError(("export",), f"{problem}; use onnx or savedmodel") from None
    is_ensemble = len(scores.shape) == 2
    if is_ensemble:
        scores = scores.apply("sum") / scores.shape[0]
    return scores.graph


def _embedded(ids: Value, field: Field, table: Array) -> Value:
    """A list's embeddings are summed, and divided by the root of their number."""
    if field.padding is None:
        return ids.apply_with("lookup", table).reshape(-1)
    count = sum_over_list(ids, field, np.ones((len(table), 1)))
    root = count.apply_with("clip", [1, field.width]).apply("sqrt")
    return sum_over_list(ids, field, table) / root


class _Activations:
    """Those of `TrainingOps` that a graph has steps for."""

    def exp(self, x: Value) -> Value:
        return x.apply("exp")

    def sigmoid(self, x: Value) -> Value:
        return x.apply("sigmoid")

    def softmax(self, x: Value) -> Value:
        return x.apply("softmax")

    def sort(self, x: Value) -> Value:
        return x.apply("sort")
