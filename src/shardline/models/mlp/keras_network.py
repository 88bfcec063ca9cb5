"""`mlp` in Keras."""

import keras
from keras import layers

from shardline.models.networks.keras_backend import parts
from shardline.models.networks.scaling import Scaling
from shardline.models.networks.settings import LayerSettings
from shardline.training.model_spec import ModelSpec


def build(spec: ModelSpec, scaling: Scaling, settings: LayerSettings) -> keras.Model:
    inputs = parts.inputs_of(spec)
    features = parts.embeddings(inputs, spec)
    if scaling.centre:
        features.append(parts.squashed(parts.numbers(inputs, spec), scaling))
    hidden = parts.hidden_layers(parts.joined(features), settings.hidden, "silu", settings.dropout)
    return keras.Model(inputs, layers.Dense(spec.outputs, dtype="float32")(hidden))
