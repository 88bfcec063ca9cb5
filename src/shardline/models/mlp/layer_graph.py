"""A trained `mlp` as a `LayerGraph`."""

from shardline.models.layer_graph import LayerGraph
from shardline.models.networks import graph_parts
from shardline.models.networks.scaling import Scaling
from shardline.models.networks.weights import LayerWeights
from shardline.training.model_spec import ModelSpec


def build(spec: ModelSpec, scaling: Scaling, weights: LayerWeights) -> LayerGraph:
    inputs = graph_parts.inputs_of(spec)
    features = graph_parts.embeddings(inputs, spec, weights)
    if scaling.centre:
        features.append(graph_parts.squashed(graph_parts.numbers(inputs, spec), scaling))
    hidden = graph_parts.hidden_layers(graph_parts.joined(features), weights.dense[:-1], "silu")
    return graph_parts.finished(graph_parts.dense(hidden, weights.dense[-1]), spec)
