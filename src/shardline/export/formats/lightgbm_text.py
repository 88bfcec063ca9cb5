"""The trees in LightGBM's own text format."""

from pathlib import Path

import lightgbm

from shardline.export.networks.tree_network import TreeNetwork
from shardline.features.plan import Plan
from shardline.tensors.backends.arrow import Array


def write(plan: Plan, network: TreeNetwork, path: Path) -> None:
    network.model.save_model(path)


def score(path: Path, blank: TreeNetwork, features: list[Array]) -> Array:
    blank.model = lightgbm.Booster(model_file=path)
    return blank.predict(features)
