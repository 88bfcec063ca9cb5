"""A multilayer perceptron with an embedding for each category, from Keras's own layers alone."""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from shardline.features.inputs import tensor_names
from shardline.features.schema import Field, Schema
from shardline.shards.rows import Rows
from shardline.spec.train import TrainSettings

# Numbers are squashed to within this many standard deviations, so that no outlier can swamp the rest.
_REACH = 6.0


def build(schema: Schema, sample: Rows, settings: TrainSettings) -> keras.Model:
    """From features by `tensor_names` to a logit per class, or to the label in standard deviations."""
    names = tensor_names(field.name for field in schema.features)
    inputs = {field: keras.Input(field.shape, dtype=field.dtype, name=names[field.name]) for field in schema.features}
    parts = [_embedded(inputs[field], field) for field in schema.features if field.size is not None]
    if numbers := [field for field in schema.features if field.size is None]:
        joined = _joined([_flat(ops.cast(inputs[field], "float32"), field.width) for field in numbers])
        values = [sample[field.name].reshape(-1, field.width) for field in numbers]
        parts.append(_standardised(joined, values))

    hidden = _joined(parts)
    for width in settings.hidden:
        hidden = layers.Dropout(settings.dropout)(layers.Dense(width, activation="silu")(hidden))
    scores = layers.Dense(len(schema.label.classes) or 1)(hidden)
    return keras.Model({names[field.name]: tensor for field, tensor in inputs.items()}, scores)


def _flat(tensor: Any, width: int) -> Any:
    return ops.reshape(tensor, (-1, width))


def _joined(parts: list[Any]) -> Any:
    return ops.concatenate(parts, axis=1) if parts[1:] else parts[0]


def _embedded(ids: Any, field: Field) -> Any:
    assert field.size
    width = min(16, round(1.6 * field.size**0.56))
    vectors = layers.Embedding(field.size, width)(ids)
    if field.padding is None:
        return _flat(vectors, field.width * width)
    present = ops.expand_dims(ops.cast(ops.not_equal(ids, field.padding), "float32"), -1)
    return ops.sum(vectors * present, axis=1) / ops.sqrt(ops.maximum(ops.sum(present, axis=1), 1.0))


def _standardised(numbers: Any, sample: list[Any]) -> Any:
    """The plan may leave numbers on any scale, so the network finds its own."""
    mean = np.concatenate([values.mean(axis=0, dtype=np.float64) for values in sample])
    std = np.concatenate([values.std(axis=0, dtype=np.float64) for values in sample])
    flags = np.concatenate([((values == 0) | (values == 1)).all(axis=0) for values in sample])
    scale = np.where(flags | (std < 1e-30), 1, std) * _REACH
    centred = layers.Rescaling(1.0, (-mean).tolist())(numbers)
    return layers.Rescaling(_REACH)(ops.tanh(layers.Rescaling((1 / scale).tolist())(centred)))
