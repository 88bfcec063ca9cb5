"""A Keras model's weights in HDF5, for `load_weights`."""

from pathlib import Path

from shardline.export.networks.keras_network import KerasNetwork
from shardline.features.plan import Plan
from shardline.tensors.backends.arrow import Array


def write(plan: Plan, network: KerasNetwork, path: Path) -> None:
    network.model.save_weights(path)


def score(path: Path, blank: KerasNetwork, features: list[Array]) -> Array:
    blank.model.load_weights(path)
    return blank.predict(features)
