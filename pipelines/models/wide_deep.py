"""A Keras model of your own: a linear term for each category, beside a deep network over all features."""

import keras
from keras import layers, ops

from shardline.training import ModelSpec


def build(spec: ModelSpec, width: int = 128) -> keras.Model:
    inputs = {feature.name: keras.Input(feature.shape, dtype=feature.dtype) for feature in spec.features}
    wide, deep = [], []
    for feature in spec.features:
        values = ops.reshape(inputs[feature.name], (-1, feature.width))
        if feature.size is None:
            deep.append(ops.cast(values, "float32"))
            continue
        terms = layers.Embedding(feature.size, spec.outputs, embeddings_regularizer=keras.regularizers.L2(1e-5))
        wide.append(ops.sum(terms(values), axis=1))
        deep.append(ops.mean(layers.Embedding(feature.size, 8)(values), axis=1))

    # Squashed, so that a wild value at serving time cannot swamp the rest.
    hidden = 4 * ops.tanh(ops.concatenate(deep, axis=1) / 4)
    for _ in range(2):
        hidden = layers.Dropout(0.1)(layers.Dense(width, activation="relu")(hidden))
    return keras.Model(inputs, sum(wide, layers.Dense(spec.outputs)(hidden)))
