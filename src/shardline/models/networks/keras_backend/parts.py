"""The layers that the built-in Keras networks have in common."""

from itertools import groupby
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from shardline.models.networks import layout
from shardline.models.networks.scaling import Scaling
from shardline.tasks.label import Field
from shardline.training.model_spec import ModelSpec

Tensor = Any


def inputs_of(spec: ModelSpec) -> dict[str, Tensor]:
    return {field.name: keras.Input(field.shape, dtype=field.dtype, name=field.name) for field in spec.features}


def joined(parts: list[Tensor]) -> Tensor:
    return ops.concatenate(parts, axis=1) if len(parts) > 1 else parts[0]


def embeddings(inputs: dict[str, Tensor], spec: ModelSpec) -> list[Tensor]:
    """A matrix for each table of embeddings."""
    embedded = []
    for fields in layout.tables(spec):
        if len(fields) > 1:
            embedded.append(_embedded_together(inputs, fields))
        else:
            embedded.append(_embedded(inputs[fields[0].name], fields[0]))
    return embedded


def present(ids: Tensor, field: Field) -> Tensor:
    """1 for each id of a list that is not padding, as [batch, length, 1]."""
    return ops.expand_dims(ops.cast(ops.not_equal(ids, field.padding), "float32"), -1)


def numbers(inputs: dict[str, Tensor], spec: ModelSpec) -> Tensor:
    """All of them as one matrix. Neighbours of one kind are stacked, so a wide table's graph has few nodes."""
    parts = []
    for _, neighbours in groupby(layout.numbers(spec), lambda field: (field.dtype, field.shape)):
        fields = list(neighbours)
        stacked = ops.stack([inputs[field.name] for field in fields], axis=1)
        parts.append(ops.reshape(ops.cast(stacked, "float32"), (-1, len(fields) * fields[0].width)))
    return joined(parts)


def standardised(values: Tensor, scaling: Scaling, unit: float = 1) -> Tensor:
    """The distance from the centre, in `unit` standard deviations."""
    centred = layers.Rescaling(1.0, [-centre for centre in scaling.centre], dtype="float32")(values)
    return layers.Rescaling((1 / (np.array(scaling.spread) * unit)).tolist(), dtype="float32")(centred)


def squashed(values: Tensor, scaling: Scaling) -> Tensor:
    return ops.tanh(standardised(values, scaling, layout.REACH)) * layout.REACH


def hidden_layers(values: Tensor, widths: tuple[int, ...], activation: str, dropout: float) -> Tensor:
    for width in widths:
        values = layers.Dropout(dropout)(layers.Dense(width, activation=activation)(values))
    return values


def _embedded_together(inputs: dict[str, Tensor], fields: list[Field]) -> Tensor:
    """Categories whose ids lie end to end in one table."""
    width = layout.embedding_width(fields[0])
    starts = np.cumsum([0, *map(layout.id_count, fields)])
    ids = ops.add(ops.stack([inputs[field.name] for field in fields], axis=1), starts[:-1])
    table = layers.Embedding(int(starts[-1]), width, dtype="float32")
    return ops.reshape(table(ids), (-1, len(fields) * width))


def _embedded(ids: Tensor, field: Field) -> Tensor:
    """A list's embeddings are summed, and divided by the root of their number."""
    width = layout.embedding_width(field)
    vectors = layers.Embedding(field.size, width, dtype="float32")(ids)
    if not field.shape:
        return vectors
    if field.padding is None:
        return ops.reshape(vectors, (-1, field.width * width))
    mask = present(ids, field)
    return ops.sum(vectors * mask, axis=1) / ops.sqrt(ops.maximum(ops.sum(mask, axis=1), 1.0))
