"""What the PyTorch networks are made of. They have the layers and the initial distributions of the Keras ones.

They hold plain values and no `Field`, because the exporters trace through whatever `forward` reads.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from shardline.training.networks import layout
from shardline.training.recipe import ModelSpec
from shardline.training.scaling import Scaling


class Embeddings(nn.Module):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self._categories = [(field.name, field.padding) for field in layout.categories(spec)]
        self.tables, self.width = nn.ModuleList(), 0
        for field in layout.categories(spec):
            table = nn.Embedding(field.size or 0, layout.embedding_width(field))
            nn.init.uniform_(table.weight, -0.05, 0.05)
            self.tables.append(table)
            self.width += table.embedding_dim * layout.vectors(field)

    def forward(self, features: dict[str, Tensor]) -> list[Tensor]:
        parts = []
        for (name, padding), table in zip(self._categories, self.tables, strict=True):
            vectors = table(features[name])
            if padding is not None:
                present = (features[name] != padding).unsqueeze(-1).float()
                vectors = (vectors * present).sum(1) / present.sum(1).clamp(min=1).sqrt()
            parts.append(vectors.flatten(1))
        return parts


class Numbers(nn.Module):
    centre: Tensor
    spread: Tensor

    def __init__(self, spec: ModelSpec, scaling: Scaling) -> None:
        super().__init__()
        self._numbers, self.width = [(field.name, field.width) for field in layout.numbers(spec)], len(scaling.centre)
        for name in ("centre", "spread"):
            self.register_buffer(name, torch.tensor(getattr(scaling, name), dtype=torch.float32), persistent=False)

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        return torch.cat([features[name].reshape(-1, width).float() for name, width in self._numbers], 1)

    def standardised(self, values: Tensor) -> Tensor:
        return (values - self.centre) / self.spread

    def squashed(self, values: Tensor) -> Tensor:
        return torch.tanh(self.standardised(values) / layout.REACH) * layout.REACH


def hidden_layers(widths: Sequence[int], activation: type[nn.Module], dropout: float) -> nn.Sequential:
    """The first width is that of the inputs."""
    layers = nn.Sequential()
    for inputs, outputs in pairwise(widths):
        layers.extend([dense(inputs, outputs), activation(), nn.Dropout(dropout)])
    return layers


def dense(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
