"""What the Keras networks are made of."""

from itertools import groupby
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
    return [
        _shared(inputs, table) if table[1:] else _embedded(inputs[table[0].name], table[0])
        for table in layout.tables(spec)
    ]


def present(ids: Tensor, field: Field) -> Tensor:
    return ops.expand_dims(ops.cast(ops.not_equal(ids, field.padding), "float32"), -1)


def numbers(inputs: dict[str, Tensor], spec: ModelSpec) -> Tensor:
    """Neighbours of one kind are stacked, so that the graph has a few nodes however wide the table is."""
    parts = []
    for _, (first, *others) in groupby(layout.numbers(spec), lambda field: (field.dtype, field.shape)):
        stacked = ops.stack([inputs[field.name] for field in (first, *others)], axis=1)
        parts.append(ops.reshape(ops.cast(stacked, "float32"), (-1, (1 + len(others)) * first.width)))
    return joined(parts)


def standardised(values: Tensor, scaling: Scaling, unit: float = 1) -> Tensor:
    centred = layers.Rescaling(1.0, [-centre for centre in scaling.centre], dtype="float32")(values)
    return layers.Rescaling((1 / (np.array(scaling.spread) * unit)).tolist(), dtype="float32")(centred)


def squashed(values: Tensor, scaling: Scaling) -> Tensor:
    return ops.tanh(standardised(values, scaling, layout.REACH)) * layout.REACH


def _shared(inputs: dict[str, Tensor], fields: list[Field]) -> Tensor:
    width, starts = layout.embedding_width(fields[0]), np.cumsum([0, *(field.size or 0 for field in fields)])
    ids = ops.add(ops.stack([inputs[field.name] for field in fields], axis=1), starts[:-1])
    return ops.reshape(layers.Embedding(int(starts[-1]), width, dtype="float32")(ids), (-1, len(fields) * width))


def _embedded(ids: Tensor, field: Field) -> Tensor:
    width = layout.embedding_width(field)
    vectors = layers.Embedding(field.size, width, dtype="float32")(ids)
    if not field.shape:
        return vectors
    if field.padding is None:
        return ops.reshape(vectors, (-1, field.width * width))
    there = present(ids, field)
    return ops.sum(vectors * there, axis=1) / ops.sqrt(ops.maximum(ops.sum(there, axis=1), 1.0))
