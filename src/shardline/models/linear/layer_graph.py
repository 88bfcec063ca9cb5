"""A trained `linear` as a `LayerGraph`."""

import numpy as np

from shardline.models.layer_graph import LayerGraph, Value
from shardline.models.networks import graph_parts, layout
from shardline.models.networks.scaling import Scaling
from shardline.models.networks.weights import LayerWeights
from shardline.tasks.label import Field
from shardline.tensors.backends.arrow import Array
from shardline.training.model_spec import ModelSpec


def build(spec: ModelSpec, scaling: Scaling, weights: LayerWeights) -> LayerGraph:
    inputs = graph_parts.inputs_of(spec)
    terms = []
    for field in layout.categories(spec):
        terms.append(_category_term(inputs[field.name], field, weights.embeddings[field.name]))
    if scaling.centre:
        numbers = graph_parts.standardised(graph_parts.numbers(inputs, spec), scaling)
        clipped = numbers.apply_with("clip", [-layout.LINEAR_REACH, layout.LINEAR_REACH])
        terms.append(graph_parts.dense(clipped, weights.dense[0]))
    return graph_parts.finished(sum(terms[1:], start=terms[0]), spec)


def _category_term(ids: Value, field: Field, coefficients: Array) -> Value:
    if field.padding is not None:
        return graph_parts.sum_over_list(ids, field, coefficients)
    if field.width > 1:  # Each place of a tensor has coefficients of its own.
        ids = ids + np.arange(field.width) * layout.id_count(field)
    return ids.apply_with("lookup", coefficients).apply("sum")
