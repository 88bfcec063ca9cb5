"""A multilayer perceptron with an embedding for each category, from Keras's own layers alone.

Under mixed precision only the hidden layers use 16 bits: a raw number may not fit in them.
"""

from typing import Any

import keras
from keras import layers, ops

from shardline.features.schema import Field
from shardline.spec.train import TrainSettings
from shardline.training import mlp
from shardline.training.recipe import ModelSpec


def build(spec: ModelSpec, settings: TrainSettings) -> keras.Model:
    inputs = {field.name: keras.Input(field.shape, dtype=field.dtype, name=field.name) for field in spec.features}
    parts = [_embedded(inputs[field.name], field) for field in mlp.categories(spec)]
    if numbers := [_flat(ops.cast(inputs[field.name], "float32"), field.width) for field in mlp.numbers(spec)]:
        parts.append(_standardised(_joined(numbers), spec))

    hidden = _joined(parts)
    for width in settings.hidden:
        hidden = layers.Dropout(settings.dropout)(layers.Dense(width, activation="silu")(hidden))
    return keras.Model(inputs, layers.Dense(spec.outputs, dtype="float32")(hidden))


def _flat(tensor: Any, width: int) -> Any:
    return ops.reshape(tensor, (-1, width))


def _joined(parts: list[Any]) -> Any:
    return ops.concatenate(parts, axis=1) if parts[1:] else parts[0]


def _embedded(ids: Any, field: Field) -> Any:
    width = mlp.embedding_width(field)
    vectors = layers.Embedding(field.size, width, dtype="float32")(ids)
    if field.padding is None:
        return _flat(vectors, field.width * width)
    present = ops.expand_dims(ops.cast(ops.not_equal(ids, field.padding), "float32"), -1)
    return ops.sum(vectors * present, axis=1) / ops.sqrt(ops.maximum(ops.sum(present, axis=1), 1.0))


def _standardised(numbers: Any, spec: ModelSpec) -> Any:
    centre, factor = mlp.centre_and_factor(spec)
    centred = layers.Rescaling(1.0, (-centre).tolist(), dtype="float32")(numbers)
    return ops.tanh(layers.Rescaling(factor.tolist(), dtype="float32")(centred)) * mlp.REACH
