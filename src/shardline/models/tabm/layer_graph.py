"""A trained `tabm` as a `LayerGraph`."""

from shardline.models.layer_graph import LayerGraph, Value
from shardline.models.networks import graph_parts
from shardline.models.networks.scaling import Scaling
from shardline.models.networks.weights import Affine, LayerWeights
from shardline.training.model_spec import ModelSpec


def build(spec: ModelSpec, scaling: Scaling, weights: LayerWeights) -> LayerGraph:
    inputs = graph_parts.inputs_of(spec)
    features = graph_parts.embeddings(inputs, spec, weights)
    if scaling.centre:
        features.append(_embedded(graph_parts.numbers(inputs, spec), scaling, weights.parallel[0]))

    heads = weights.parallel[-1]
    members = len(heads.weight)
    (adapter,) = weights.scales
    by_member = graph_parts.joined(features).reshape(1, -1) * adapter.reshape(members, -1)
    hidden = graph_parts.hidden_layers(by_member, weights.dense, "relu")
    return graph_parts.finished(_parallel(hidden, heads), spec)


def _embedded(numbers: Value, scaling: Scaling, layers: Affine) -> Value:
    """Each number's piecewise-linear embedding, side by side."""
    start, slope = scaling.pieces()
    pieces = ((numbers.reshape(-1, 1) - start) * slope).apply_with("clip", [0, 1])
    encoded = graph_parts.joined([graph_parts.squashed(numbers, scaling).reshape(-1, 1), pieces])
    return _parallel(encoded, layers).reshape(-1)


def _parallel(values: Value, layers: Affine) -> Value:
    return values.apply_with("parallel_linear", layers.weight) + layers.bias
