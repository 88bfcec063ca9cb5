"""Linear or logistic regression: a coefficient for each number, and one for each category."""

import keras
import numpy as np
from keras import layers, ops

from shardline.spec.train import TrainSettings
from shardline.training.networks import keras_parts as parts
from shardline.training.networks import layout
from shardline.training.recipe import ModelSpec
from shardline.training.scaling import Scaling


def build(spec: ModelSpec, settings: TrainSettings, scaling: Scaling) -> keras.Model:
    inputs, terms = parts.inputs_of(spec), []
    for field in layout.categories(spec):
        ids, size = ops.reshape(inputs[field.name], (-1, field.width)), field.size or 0
        table = layers.Embedding(size * layout.vectors(field), spec.outputs, "zeros", dtype="float32")
        if field.padding is not None:
            terms.append(ops.sum(table(ids) * parts.present(ids, field), axis=1))
        else:  # Each place of a tensor has coefficients of its own.
            terms.append(ops.sum(table(ids + np.arange(field.width) * size if field.width > 1 else ids), axis=1))
    if scaling.centre:
        numbers = parts.standardised(parts.numbers(inputs, spec), scaling)
        dense = layers.Dense(spec.outputs, kernel_initializer="zeros", dtype="float32")
        terms.append(dense(ops.clip(numbers, -layout.LINEAR_REACH, layout.LINEAR_REACH)))
    return keras.Model(inputs, sum(terms[1:], terms[0]))
