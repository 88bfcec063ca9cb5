"""A multilayer perceptron with an embedding for each category."""

import keras
from keras import layers

from shardline.spec.train import TrainSettings
from shardline.training.networks import keras_parts as parts
from shardline.training.recipe import ModelSpec
from shardline.training.scaling import Scaling


def build(spec: ModelSpec, settings: TrainSettings, scaling: Scaling) -> keras.Model:
    inputs = parts.inputs_of(spec)
    features = parts.embeddings(inputs, spec)
    if scaling.centre:
        features.append(parts.squashed(parts.numbers(inputs, spec), scaling))

    hidden = parts.joined(features)
    for width in settings.hidden:
        hidden = layers.Dropout(settings.dropout)(layers.Dense(width, activation="silu")(hidden))
    return keras.Model(inputs, layers.Dense(spec.outputs, dtype="float32")(hidden))
