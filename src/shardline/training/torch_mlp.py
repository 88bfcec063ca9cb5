"""The built-in model for PyTorch. It has the layers and the initial distributions of the Keras one."""

import torch
from torch import Tensor, nn

from shardline.spec.train import TrainSettings
from shardline.training import mlp
from shardline.training.recipe import ModelSpec


class Mlp(nn.Module):
    centre: Tensor
    factor: Tensor

    def __init__(self, spec: ModelSpec, settings: TrainSettings) -> None:
        super().__init__()
        # Plain values, because the ONNX exporter traces through whatever `forward` reads.
        self._categories = [(field.name, field.padding) for field in mlp.categories(spec)]
        self._numbers = [(field.name, field.width) for field in mlp.numbers(spec)]
        self.embeddings = nn.ModuleList()
        inputs = sum(width for _, width in self._numbers)
        for field in mlp.categories(spec):
            table = nn.Embedding(field.size or 0, mlp.embedding_width(field))
            nn.init.uniform_(table.weight, -0.05, 0.05)
            self.embeddings.append(table)
            inputs += table.embedding_dim * (field.width if field.padding is None else 1)
        if self._numbers:
            for name, values in zip(("centre", "factor"), mlp.centre_and_factor(spec), strict=True):
                self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)

        self.layers = nn.Sequential()
        for width in settings.hidden:
            self.layers.extend([_linear(inputs, width), nn.SiLU(), nn.Dropout(settings.dropout)])
            inputs = width
        self.layers.append(_linear(inputs, spec.outputs))

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        parts = []
        for (name, padding), table in zip(self._categories, self.embeddings, strict=True):
            vectors = table(features[name])
            if padding is not None:
                present = (features[name] != padding).unsqueeze(-1).float()
                vectors = (vectors * present).sum(1) / present.sum(1).clamp(min=1).sqrt()
            parts.append(vectors.flatten(1))
        if self._numbers:
            numbers = torch.cat([features[name].reshape(-1, width).float() for name, width in self._numbers], 1)
            parts.append(torch.tanh((numbers - self.centre) * self.factor) * mlp.REACH)
        return self.layers(torch.cat(parts, 1))


def _linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
