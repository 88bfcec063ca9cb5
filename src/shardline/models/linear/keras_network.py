"""`linear` in Keras."""

import keras
import numpy as np
from keras import layers, ops

from shardline.models.networks import layout
from shardline.models.networks.keras_backend import parts
from shardline.models.networks.scaling import Scaling
from shardline.tasks.label import Field
from shardline.training.model_spec import ModelSpec


def build(spec: ModelSpec, scaling: Scaling) -> keras.Model:
    inputs = parts.inputs_of(spec)
    terms = [_category_term(inputs[field.name], field, spec.outputs) for field in layout.categories(spec)]
    if scaling.centre:
        numbers = parts.standardised(parts.numbers(inputs, spec), scaling)
        dense = layers.Dense(spec.outputs, kernel_initializer="zeros", dtype="float32")
        terms.append(dense(ops.clip(numbers, -layout.LINEAR_REACH, layout.LINEAR_REACH)))
    return keras.Model(inputs, sum(terms[1:], start=terms[0]))


def _category_term(ids: parts.Tensor, field: Field, outputs: int) -> parts.Tensor:
    ids = ops.reshape(ids, (-1, field.width))
    size = layout.id_count(field)
    coefficients = layers.Embedding(size * layout.vectors(field), outputs, "zeros", dtype="float32")
    if field.padding is not None:
        return ops.sum(coefficients(ids) * parts.present(ids, field), axis=1)
    if field.width > 1:  # Each place of a tensor has coefficients of its own.
        negated_starts = -size * np.arange(field.width)
        ids = ids - negated_starts  # Keras would add with BiasAdd, which LiteRT lacks for integers.
    return ops.sum(coefficients(ids), axis=1)
