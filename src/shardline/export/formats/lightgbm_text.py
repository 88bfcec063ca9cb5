"""The trees in LightGBM's own text format."""

from pathlib import Path

import lightgbm

from shardline.export.networks.tree_network import TreeNetwork
from shardline.features.backends.arrow import Array
from shardline.features.plan import Plan


def write(plan: Plan, network: TreeNetwork, path: Path) -> None:
    network.model.save_model(path)


def score(path: Path, blank: TreeNetwork, features: list[Array]) -> Array:
    blank.model = lightgbm.Booster(model_file=path)
    return blank.predict(features)
