"""A network's weights as safetensors: PyTorch's state dict, or Keras's weights numbered in order."""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from shardline.export.networks import Weighted
from shardline.features.plan import Plan
from shardline.tensors.backends.arrow import Array


def write(plan: Plan, network: Weighted, path: Path) -> None:
    save_file({name: np.require(values, requirements="C") for name, values in network.named_weights().items()}, path)


def score(path: Path, blank: Weighted, features: list[Array]) -> Array:
    blank.restore(dict(sorted(load_file(path).items())))
    return blank.predict(features)
