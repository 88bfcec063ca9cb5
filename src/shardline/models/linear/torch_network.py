"""`linear` in PyTorch."""

import torch
from torch import Tensor, nn

from shardline.models.networks import layout
from shardline.models.networks.scaling import Scaling
from shardline.models.networks.torch_backend import parts
from shardline.training.model_spec import ModelSpec


class LinearModule(nn.Module):
    def __init__(self, spec: ModelSpec, scaling: Scaling) -> None:
        super().__init__()
        self._categories = []
        self.tables = nn.ModuleList()
        for field in layout.categories(spec):
            size = layout.id_count(field)
            self._categories.append((field.name, field.width, size, field.padding))
            self.tables.append(nn.Embedding(size * layout.vectors(field), spec.outputs))
        self.numbers = parts.Numbers(spec, scaling)
        self.dense = nn.Linear(self.numbers.width, spec.outputs) if self.numbers.width else None
        for weights in self.parameters():
            nn.init.zeros_(weights)

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        terms = []
        for (name, width, size, padding), table in zip(self._categories, self.tables, strict=True):
            ids = features[name].reshape(-1, width)
            if padding is not None:
                terms.append((table(ids) * parts.present(ids, padding)).sum(1))
            else:  # Each place of a tensor has coefficients of its own.
                terms.append(table(ids + torch.arange(width, device=ids.device) * size).sum(1))
        if self.dense:
            numbers = self.numbers.standardised(self.numbers(features))
            terms.append(self.dense(numbers.clamp(-layout.LINEAR_REACH, layout.LINEAR_REACH)))
        return sum(terms[1:], start=terms[0])
