"""The network as a `torch.export` program, which loads without the model's code."""

from pathlib import Path

import torch
from torch import Tensor, nn

from shardline.export.networks.torch_network import TorchNetwork
from shardline.features.plan import Plan
from shardline.tensors.backends.arrow import Array


class _ByName(nn.Module):
    def __init__(self, network: TorchNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        return self.network(*self.network.in_order(features))


def write(plan: Plan, network: TorchNetwork, path: Path) -> None:
    example, batch = network.inputs(network.example), torch.export.Dim("batch")
    shapes = ({name: {0: batch} for name in example},)
    torch.export.save(torch.export.export(_ByName(network), (example,), dynamic_shapes=shapes), path)


def score(path: Path, blank: TorchNetwork, features: list[Array]) -> Array:
    with torch.no_grad():
        return torch.export.load(path).module()(blank.inputs(features)).numpy()
