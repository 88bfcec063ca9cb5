"""A PyTorch model of your own: embeddings and numbers through residual blocks."""

import torch
from torch import Tensor, nn

from shardline.training import ModelSpec


class Residual(nn.Module):
    def __init__(self, spec: ModelSpec, width: int, blocks: int) -> None:
        super().__init__()
        self.numbers = [(feature.name, feature.width) for feature in spec.features if feature.size is None]
        self.categories = [(feature.name, feature.width) for feature in spec.features if feature.size]
        self.tables = nn.ModuleList(nn.Embedding(feature.size, 8) for feature in spec.features if feature.size)
        for table in self.tables:
            nn.init.normal_(table.weight, std=0.05)
        self.first = nn.Linear(sum(size for _, size in self.numbers) + 8 * len(self.tables), width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Dropout(0.1))
            for _ in range(blocks)
        )
        self.last = nn.Linear(width, spec.outputs)

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        # Squashed, so that a wild value at serving time cannot swamp the rest.
        parts = [4 * torch.tanh(features[name].reshape(-1, size).float() / 4) for name, size in self.numbers]
        for (name, size), table in zip(self.categories, self.tables, strict=True):
            parts.append(table(features[name].reshape(-1, size)).mean(dim=1))
        hidden = self.first(torch.cat(parts, dim=1))
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return self.last(hidden)


def build(spec: ModelSpec, width: int = 128, blocks: int = 2) -> nn.Module:
    return Residual(spec, width, blocks)
