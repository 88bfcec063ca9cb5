"""The layers that the built-in PyTorch networks have in common.

They hold plain values and no `Field`, because the exporters trace through whatever `forward` reads.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from shardline.models.networks import layout
from shardline.models.networks.scaling import Scaling
from shardline.training.model_spec import ModelSpec

_EMBEDDING_BOUND = 0.05  # As in Keras.


class Embeddings(nn.Module):
    """A matrix for each category. A list's embeddings are summed, and divided by the root of their number."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self._categories = [(field.name, field.padding) for field in layout.categories(spec)]
        self.tables = nn.ModuleList()
        self.width = 0
        for field in layout.categories(spec):
            table = nn.Embedding(layout.id_count(field), layout.embedding_width(field))
            nn.init.uniform_(table.weight, -_EMBEDDING_BOUND, _EMBEDDING_BOUND)
            self.tables.append(table)
            self.width += table.embedding_dim * layout.vectors(field)

    def forward(self, features: dict[str, Tensor]) -> list[Tensor]:
        embedded = []
        for (name, padding), table in zip(self._categories, self.tables, strict=True):
            vectors = table(features[name])
            if padding is not None:
                mask = present(features[name], padding)
                vectors = (vectors * mask).sum(1) / mask.sum(1).clamp(min=1).sqrt()
            embedded.append(vectors.flatten(1))
        return embedded


class Numbers(nn.Module):
    """All the numbers as one matrix."""

    centre: Tensor
    spread: Tensor

    def __init__(self, spec: ModelSpec, scaling: Scaling) -> None:
        super().__init__()
        self._numbers = [(field.name, field.width) for field in layout.numbers(spec)]
        self.width = len(scaling.centre)
        self.register_buffer("centre", torch.tensor(scaling.centre, dtype=torch.float32), persistent=False)
        self.register_buffer("spread", torch.tensor(scaling.spread, dtype=torch.float32), persistent=False)

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        return torch.cat([features[name].reshape(-1, width).float() for name, width in self._numbers], 1)

    def standardised(self, values: Tensor) -> Tensor:
        return (values - self.centre) / self.spread

    def squashed(self, values: Tensor) -> Tensor:
        return torch.tanh(self.standardised(values) / layout.REACH) * layout.REACH


def present(ids: Tensor, padding: int) -> Tensor:
    """1 for each id of a list that is not padding, as [batch, length, 1]."""
    return (ids != padding).unsqueeze(-1).float()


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
