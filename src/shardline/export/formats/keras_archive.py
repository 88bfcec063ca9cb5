"""The Keras model alone, with its structure and weights."""

from pathlib import Path

import keras

from shardline.export.networks.keras_network import KerasNetwork
from shardline.features.plan import Plan
from shardline.tensors.backends.arrow import Array


def write(plan: Plan, network: KerasNetwork, path: Path) -> None:
    network.model.save(path)


def score(path: Path, blank: KerasNetwork, features: list[Array]) -> Array:
    # A user's own classes are needed to load it, here as anywhere.
    own = {type(layer) for layer in blank.model._flatten_layers()}
    classes = {kind.__name__: kind for kind in own if not kind.__module__.startswith("keras.")}
    blank.model = keras.saving.load_model(path, classes, compile=False)
    return blank.predict(features)
