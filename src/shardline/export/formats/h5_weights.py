"""A Keras model's weights in HDF5, for `load_weights`."""

from pathlib import Path

from shardline.export.networks.keras_network import KerasNetwork
from shardline.features.backends.arrow import Array
from shardline.features.plan import Plan


def write(plan: Plan, network: KerasNetwork, path: Path) -> None:
    network.model.save_weights(path)


def score(path: Path, blank: KerasNetwork, features: list[Array]) -> Array:
    blank.model.load_weights(path)
    return blank.predict(features)
