"""`tabm` in Keras."""

import keras
from keras import layers, ops

from shardline.models.networks.keras_backend import parts
from shardline.models.networks.keras_backend.parts import Tensor
from shardline.models.networks.scaling import Scaling
from shardline.models.tabm import initial_weights
from shardline.models.tabm.settings import TabMSettings
from shardline.tensors.backends.arrow import Array
from shardline.training.model_spec import ModelSpec


def build(spec: ModelSpec, scaling: Scaling, settings: TabMSettings, seed: int) -> keras.Model:
    inputs = parts.inputs_of(spec)
    features = parts.embeddings(inputs, spec)
    if scaling.centre:
        features.append(_embedded(parts.numbers(inputs, spec), scaling, seed))

    members = settings.members
    by_member = _adapted(parts.joined(features), initial_weights.adapter(spec, scaling, members, seed))
    # The members become rows, for which every runtime has a fast matrix product.
    as_rows = ops.reshape(by_member, (-1, by_member.shape[-1]))
    hidden = parts.hidden_layers(as_rows, settings.hidden, "relu", settings.dropout)

    width = hidden.shape[-1]
    bound = width**-0.5
    initializer = keras.initializers.RandomUniform(-bound, bound)
    heads = layers.EinsumDense(
        "bmi,mio->bmo", (members, spec.outputs), bias_axes="mo", kernel_initializer=initializer, dtype="float32"
    )
    return keras.Model(inputs, heads(ops.reshape(hidden, (-1, members, width))))


def _embedded(numbers: Tensor, scaling: Scaling, seed: int) -> Tensor:
    """Each number's piecewise-linear embedding, side by side."""
    start, slope = scaling.pieces()
    pieces = ops.clip((ops.expand_dims(numbers, -1) - start) * slope, 0.0, 1.0)
    encoded = ops.concatenate([ops.expand_dims(parts.squashed(numbers, scaling), -1), pieces], axis=2)

    weights = initial_weights.number_embeddings(scaling, seed)
    count, _, width = weights.shape
    layer = layers.EinsumDense("bnp,npw->bnw", (count, width), bias_axes="nw", dtype="float32")
    embedded = layer(encoded)
    layer.kernel.assign(weights)
    return ops.reshape(embedded, (-1, count * width))


def _adapted(features: Tensor, adapter: Array) -> Tensor:
    """The features as each member scales them.

    Keras has no layer that is a bare weight, but a Dense layer gives its kernel for an input of 1.
    """
    layer = layers.Dense(adapter.size, use_bias=False, dtype="float32")
    scales = layer(ops.ones_like(features[:, :1]))
    layer.kernel.assign(adapter.reshape(1, -1))
    return ops.expand_dims(features, 1) * ops.reshape(scales, (-1, *adapter.shape))
