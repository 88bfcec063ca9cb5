"""What the Keras networks are made of."""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from shardline.features.schema import Field
from shardline.training.networks import layout
from shardline.training.recipe import ModelSpec
from shardline.training.scaling import Scaling

Tensor = Any


def inputs_of(spec: ModelSpec) -> dict[str, Tensor]:
    return {field.name: keras.Input(field.shape, dtype=field.dtype, name=field.name) for field in spec.features}


def joined(parts: list[Tensor]) -> Tensor:
    return ops.concatenate(parts, axis=1) if parts[1:] else parts[0]


def embeddings(inputs: dict[str, Tensor], spec: ModelSpec) -> list[Tensor]:
    return [_embedded(inputs[field.name], field) for field in layout.categories(spec)]


def present(ids: Tensor, field: Field) -> Tensor:
    return ops.expand_dims(ops.cast(ops.not_equal(ids, field.padding), "float32"), -1)


def numbers(inputs: dict[str, Tensor], spec: ModelSpec) -> Tensor:
    fields = layout.numbers(spec)
    return joined([ops.reshape(ops.cast(inputs[field.name], "float32"), (-1, field.width)) for field in fields])


def standardised(values: Tensor, scaling: Scaling, unit: float = 1) -> Tensor:
    centred = layers.Rescaling(1.0, [-centre for centre in scaling.centre], dtype="float32")(values)
    return layers.Rescaling((1 / (np.array(scaling.spread) * unit)).tolist(), dtype="float32")(centred)


def squashed(values: Tensor, scaling: Scaling) -> Tensor:
    return ops.tanh(standardised(values, scaling, layout.REACH)) * layout.REACH


def _embedded(ids: Tensor, field: Field) -> Tensor:
    width = layout.embedding_width(field)
    vectors = layers.Embedding(field.size, width, dtype="float32")(ids)
    if field.padding is None:
        return ops.reshape(vectors, (-1, field.width * width))
    there = present(ids, field)
    return ops.sum(vectors * there, axis=1) / ops.sqrt(ops.maximum(ops.sum(there, axis=1), 1.0))
