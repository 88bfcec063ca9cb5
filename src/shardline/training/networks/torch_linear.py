"""Linear or logistic regression: a coefficient for each number, and one for each category."""

import torch
from torch import Tensor, nn

from shardline.spec.train import TrainSettings
from shardline.training.networks import layout
from shardline.training.networks import torch_parts as parts
from shardline.training.recipe import ModelSpec
from shardline.training.scaling import Scaling


class Linear(nn.Module):
    def __init__(self, spec: ModelSpec, settings: TrainSettings, scaling: Scaling) -> None:
        super().__init__()
        fields = layout.categories(spec)
        self._categories = [(field.name, field.width, field.size or 0, field.padding) for field in fields]
        self.tables = nn.ModuleList(nn.Embedding((f.size or 0) * layout.vectors(f), spec.outputs) for f in fields)
        self.numbers = parts.Numbers(spec, scaling)
        self.dense = nn.Linear(self.numbers.width, spec.outputs) if self.numbers.width else None
        for weights in self.parameters():
            nn.init.zeros_(weights)

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        terms = []
        for (name, width, size, padding), table in zip(self._categories, self.tables, strict=True):
            ids = features[name].reshape(-1, width)
            if padding is not None:
                terms.append((table(ids) * (ids != padding).unsqueeze(-1).float()).sum(1))
            else:  # Each place of a tensor has coefficients of its own.
                terms.append(table(ids + torch.arange(width, device=ids.device) * size).sum(1))
        if self.dense:
            numbers = self.numbers.standardised(self.numbers(features))
            terms.append(self.dense(numbers.clamp(-layout.LINEAR_REACH, layout.LINEAR_REACH)))
        return sum(terms[1:], terms[0])


build = Linear
