"""A PyTorch state dict. It holds tensors alone, so it loads with `weights_only`."""

from pathlib import Path

import torch

from shardline.export.networks.torch_network import TorchNetwork
from shardline.features.plan import Plan
from shardline.tensors.backends.arrow import Array


def write(plan: Plan, network: TorchNetwork, path: Path) -> None:
    torch.save(network.model.state_dict(), path)


def score(path: Path, blank: TorchNetwork, features: list[Array]) -> Array:
    blank.model.load_state_dict(torch.load(path, weights_only=True))
    return blank.predict(features)
