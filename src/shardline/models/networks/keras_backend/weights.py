"""Reading the weights of a built-in Keras network."""

import keras
import numpy as np
from keras import layers

from shardline.models.networks import layout
from shardline.models.networks.weights import Affine, LayerWeights
from shardline.tensors.backends.arrow import Array
from shardline.training.model_spec import ModelSpec


def read_weights(model: keras.Model, spec: ModelSpec) -> LayerWeights:
    weights = LayerWeights()
    for layer in model.layers:
        arrays = layer.get_weights()
        if isinstance(layer, layers.Embedding):
            weights.embeddings |= _tables(layer, spec)
        elif isinstance(layer, layers.EinsumDense):
            weights.parallel.append(_affine(*arrays))
        elif isinstance(layer, layers.Dense) and layer.use_bias:
            weights.dense.append(_affine(*arrays))
        else:
            weights.scales += [array.ravel() for array in arrays]
    return weights


def _affine(kernel: Array, bias: Array) -> Affine:
    return Affine(kernel.swapaxes(-1, -2), bias)


def _tables(layer: layers.Embedding, spec: ModelSpec) -> dict[str, Array]:
    """A layer's table, cut into those of the features that share it.

    Keras lists layers by their depth, so only its inputs tell whose a table is.
    """
    names = {source.name for source in keras.utils.get_source_inputs(layer.input)}
    fields = [field for field in layout.categories(spec) if field.name in names]
    ends = np.cumsum([layout.id_count(field) for field in fields])
    (table,) = layer.get_weights()
    return {field.name: part for field, part in zip(fields, np.split(table, ends[:-1]), strict=True)}
