"""TabM-mini with piecewise-linear embeddings (Gorishniy, Kotelnikov and Babenko, 2025).

The members of the ensemble share one perceptron. Each scales its inputs in its own way, and has its own last layer.
"""

from typing import Any

import keras
from keras import layers, ops

from shardline.spec.train import TrainSettings
from shardline.training.networks import keras_parts as parts
from shardline.training.networks import layout
from shardline.training.recipe import ModelSpec
from shardline.training.scaling import Scaling


def build(spec: ModelSpec, settings: TrainSettings, scaling: Scaling) -> keras.Model:
    inputs, members = parts.inputs_of(spec), settings.members
    features = parts.embeddings(inputs, spec)
    if scaling.centre:
        features.append(_embedded(parts.numbers(inputs, spec), scaling, settings.seed))

    hidden = _adapted(parts.joined(features), layout.first_adapter(spec, scaling, members, settings.seed))
    # The members become rows, for which every runtime has a fast matrix product.
    hidden = ops.reshape(hidden, (-1, hidden.shape[-1]))
    for width in settings.hidden:
        hidden = layers.Dropout(settings.dropout)(layers.Dense(width, activation="relu")(hidden))
    bound = hidden.shape[-1] ** -0.5
    start = keras.initializers.RandomUniform(-bound, bound)
    heads = layers.EinsumDense(
        "bmi,mio->bmo", (members, spec.outputs), bias_axes="mo", kernel_initializer=start, dtype="float32"
    )
    return keras.Model(inputs, heads(ops.reshape(hidden, (-1, members, hidden.shape[-1]))))


def _embedded(numbers: Any, scaling: Scaling, seed: int) -> Any:
    (start, slope), weights = scaling.pieces(), layout.first_number_embeddings(scaling, seed)
    pieces = ops.clip((ops.expand_dims(numbers, -1) - start) * slope, 0.0, 1.0)
    encoded = ops.concatenate([ops.expand_dims(parts.squashed(numbers, scaling), -1), pieces], axis=2)
    count, _, width = weights.shape
    layer = layers.EinsumDense("bnp,npw->bnw", (count, width), bias_axes="nw", dtype="float32")
    embedded = layer(encoded)
    layer.kernel.assign(weights)
    return ops.reshape(embedded, (-1, count * width))


def _adapted(features: Any, adapter: Any) -> Any:
    """Keras has no layer that is a bare weight, but a Dense layer gives its kernel for an input of 1."""
    layer = layers.Dense(adapter.size, use_bias=False, dtype="float32")
    scales = layer(ops.ones_like(features[:, :1]))
    layer.kernel.assign(adapter.reshape(1, -1))
    return ops.expand_dims(features, 1) * ops.reshape(scales, (-1, *adapter.shape))
